//! A list of byte strings as one: each stands after its length, as 8 little-endian bytes.

use crate::job::Compiled;

pub(crate) fn join<'a>(fields: impl IntoIterator<Item = &'a [u8]>) -> Vec<u8> {
    let mut bytes = Vec::new();
    for field in fields {
        bytes.extend((field.len() as u64).to_le_bytes());
        bytes.extend(field);
    }
    bytes
}

pub(crate) fn split(mut bytes: &[u8]) -> Option<Vec<&[u8]>> {
    let mut fields = Vec::new();
    while !bytes.is_empty() {
        let (length, rest) = bytes.split_first_chunk()?;
        let (field, rest) = rest.split_at_checked(u64::from_le_bytes(*length).try_into().ok()?)?;
        fields.push(field);
        bytes = rest;
    }
    Some(fields)
}

impl Compiled {
    /// The fields of format 1 of the cache: the release, PTX, cubin, LTO-IR and log, then each
    /// expression and its mangled name.
    pub(super) fn encode(&self) -> Vec<u8> {
        let release = self.release.to_string();
        let fixed = [
            release.as_bytes(),
            self.ptx.as_bytes(),
            &self.cubin,
            &self.lto_ir,
            self.log.as_bytes(),
        ];
        let names = self.lowered_names().flat_map(|(expression, lowered)| [expression, lowered]);
        join(fixed.into_iter().chain(names.map(str::as_bytes)))
    }

    pub(super) fn decode(bytes: &[u8]) -> Option<Self> {
        let fields = split(bytes)?;
        let text = |field: &[u8]| str::from_utf8(field).ok().map(str::to_owned);
        let ([release, ptx, cubin, lto_ir, log], names) = fields.split_first_chunk()?;
        let names = names.as_chunks().0.iter().map(|[name, lowered]| text(name).zip(text(lowered)));
        Some(Self {
            release: text(release)?.parse().ok()?,
            ptx: text(ptx)?,
            cubin: cubin.to_vec(),
            lto_ir: lto_ir.to_vec(),
            log: text(log)?,
            names: names.collect::<Option<_>>()?,
            is_cached: true,
            asked_target: None,
        })
    }
}
