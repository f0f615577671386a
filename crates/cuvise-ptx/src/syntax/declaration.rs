//! Variables, registers and parameters.

use super::lexer::{Lexer, Token};
use super::{Operand, Span};
use crate::Refusal;

/// Who else can see a name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Linkage {
    #[default]
    Private,
    Visible,
    Weak,
    Extern,
}

impl Linkage {
    /// Takes the linkage that a declaration starts with, and the directive after it if there is one.
    #[inline(always)]
    pub(super) fn read<'a>(lexer: &mut Lexer<'a>) -> Result<(Self, Option<&'a str>), Refusal> {
        let mut linkage = Self::Private;
        loop {
            let directive = lexer.directive()?;
            let Some(found) = directive.and_then(Self::parse) else {
                return Ok((linkage, directive));
            };
            linkage = found;
        }
    }

    pub(super) fn parse(directive: &str) -> Option<Self> {
        match directive {
            ".visible" => Some(Self::Visible),
            ".weak" | ".common" => Some(Self::Weak),
            ".extern" => Some(Self::Extern),
            _ => None,
        }
    }
}

/// A state space.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Space {
    Reg,
    Param,
    Local,
    Shared,
    Global,
    Const,
}

impl Space {
    /// The space that a directive such as `.shared` names.
    pub fn parse(directive: &str) -> Option<Self> {
        match directive {
            ".reg" => Some(Self::Reg),
            ".param" => Some(Self::Param),
            ".local" => Some(Self::Local),
            ".shared" => Some(Self::Shared),
            ".global" => Some(Self::Global),
            ".const" => Some(Self::Const),
            _ => None,
        }
    }
}

/// The bytes in a type such as `f32` or `f16x2`.
#[inline]
pub fn type_size(name: &str) -> Option<u64> {
    Some(match name {
        "b8" | "u8" | "s8" | "pred" => 1,
        "b16" | "u16" | "s16" | "f16" | "bf16" => 2,
        "b32" | "u32" | "s32" | "f32" | "f16x2" | "bf16x2" => 4,
        "b64" | "u64" | "s64" | "f64" => 8,
        "b128" => 16,
        _ => return None,
    })
}

/// One declared name.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Variable<'a> {
    pub name: &'a str,
    pub linkage: Linkage,
    pub space: Space,
    /// The element type without its dot; empty if it is not one that we know.
    pub ty: &'a str,
    /// 1, or the N of `.vN`.
    pub lanes: u64,
    pub align: Option<u64>,
    /// Array extents; 0 stands for `[]`.
    pub extents: Vec<u64>,
    /// The N of `%r<N>`, which declares `%r0` and so on.
    pub count: Option<u64>,
    pub initializer: Option<Span>,
    /// Just past the state space, where its attributes and its type start.
    pub at: usize,
    /// Where the first name of its declaration starts.
    pub type_end: usize,
    pub name_at: usize,
    /// Just past its name, extents and initialiser.
    pub end: usize,
}

impl<'a> Variable<'a> {
    /// The size in bytes, if the type is known and the extents are given.
    pub fn size(&self) -> Option<u64> {
        let element = type_size(self.ty)? * self.lanes;
        let size = self.extents.iter().try_fold(element, |size, &n| size.checked_mul(n));
        size.filter(|&size| size > 0)
    }

    /// The alignment in bytes.
    pub fn alignment(&self) -> Option<u64> {
        Some(self.align.unwrap_or(1).max(type_size(self.ty)? * self.lanes))
    }

    /// Parses the initialiser, given the module's text.
    ///
    /// # Errors
    ///
    /// If the initialiser is damaged.
    pub fn initial_value(&self, text: &'a str) -> Result<Option<Operand<'a>>, Refusal> {
        let Some(span) = &self.initializer else { return Ok(None) };
        Ok(Operand::parse_list(text, span.clone())?.pop())
    }

    /// Parses from after the state space to the end of the first name. `None` means that this is
    /// not a form we know.
    pub(super) fn parse(
        lexer: &mut Lexer<'a>,
        linkage: Linkage,
        space: Space,
    ) -> Result<Option<Self>, Refusal> {
        let at = lexer.at;
        let mut ty = "";
        let mut lanes = 1;
        let mut align = None;
        // After `.ptr`, `.align` describes what the parameter points to.
        let mut pointee = false;
        while let Some(directive) = lexer.directive()? {
            match &directive[1..] {
                "align" if pointee => drop(lexer.integer()?),
                "align" => align = lexer.integer()?,
                "ptr" => pointee = true,
                "v2" => lanes = 2,
                "v4" => lanes = 4,
                "v8" => lanes = 8,
                name if type_size(name).is_some() => ty = name,
                _ if lexer.eat(b'(')? => lexer.skip_group(b'(', b')')?,
                _ => {}
            }
        }
        let unnamed = Self {
            name: "",
            linkage,
            space,
            ty,
            lanes,
            align,
            extents: Vec::new(),
            count: None,
            initializer: None,
            at,
            type_end: lexer.skip_blank()?,
            name_at: at,
            end: at,
        };
        unnamed.named(lexer)
    }

    /// Parses one more name of this type.
    fn named(&self, lexer: &mut Lexer<'a>) -> Result<Option<Self>, Refusal> {
        let name_at = lexer.skip_blank()?;
        let name = match lexer.byte(0) {
            b'a'..=b'z' | b'A'..=b'Z' | b'_' | b'$' | b'%' => lexer.word(),
            _ => return Ok(None),
        };
        let mut variable =
            Self { name, name_at, extents: vec![], count: None, initializer: None, ..*self };
        if lexer.eat(b'<')? {
            variable.count = lexer.integer()?;
            lexer.eat(b'>')?;
        }
        while lexer.eat(b'[')? {
            let start = lexer.at;
            if let Some(extent) = lexer.integer()?
                && lexer.eat(b']')?
            {
                variable.extents.push(extent);
                continue;
            }
            lexer.at = start;
            lexer.skip_group(b'[', b']')?;
            let extent = Operand::parse_list(lexer.text, start..lexer.at - 1)?;
            variable.extents.push(if let [Operand::Integer(it)] = extent[..] { it } else { 0 });
        }
        if variable.size().is_none() && !self.ty.is_empty() && !variable.extents.contains(&0) {
            let cause = format!("the size of `{name:.40}` overflows 64 bits");
            return Err(lexer.error(lexer.at, cause));
        }
        if lexer.eat(b'=')? {
            let start = lexer.at;
            while !matches!(lexer.peek()?, Token::Punct(b',' | b';') | Token::End) {
                if lexer.next()? == Token::Punct(b'{') {
                    lexer.skip_group(b'{', b'}')?;
                }
            }
            variable.initializer = Some(start..lexer.at);
        }
        Ok(Some(Self { end: lexer.at, ..variable }))
    }

    /// Parses every name of one declaration, from after its state space.
    pub(super) fn parse_all(
        lexer: &mut Lexer<'a>,
        linkage: Linkage,
        space: Space,
        mut found: impl FnMut(Self),
    ) -> Result<(), Refusal> {
        let mut next = Self::parse(lexer, linkage, space)?;
        while let Some(variable) = next {
            next = if lexer.eat(b',')? { variable.named(lexer)? } else { None };
            found(variable);
        }
        Ok(())
    }

    /// Parses a declaration inside a function, given the span of its statement.
    ///
    /// # Errors
    ///
    /// If the declaration is damaged.
    pub fn parse_statement(text: &'a str, span: Span) -> Result<Vec<Self>, Refusal> {
        let mut lexer = Lexer::within(text, span);
        let mut all = Vec::new();
        let (linkage, first) = Linkage::read(&mut lexer)?;
        if let Some(space) = first.and_then(Space::parse) {
            Self::parse_all(&mut lexer, linkage, space, |variable| all.push(variable))?;
        }
        Ok(all)
    }
}
