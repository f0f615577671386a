//! A bug in a running kernel, before it is told in the kernel's own terms as a [`Report`].

use cuvise_ptx::internal::check::{LEAN_TWIN_SUFFIX, TWIN_SUFFIX};

use crate::code::Kernel;
use crate::gpu::access::Actor;
use crate::gpu::shape::{Shape, point};
use crate::report::{Kind, Report, Site};

pub(crate) struct Finding {
    pub kind: Kind,
    pub message: String,
    pub actor: Actor,
    pub lane: usize,
}

pub(crate) type Outcome<T = ()> = Result<T, Box<Finding>>;

impl Finding {
    #[cold]
    pub fn new(kind: Kind, actor: Actor, lane: usize, message: impl Into<String>) -> Box<Self> {
        Box::new(Self { kind, message: message.into(), actor, lane })
    }

    pub fn into_report(self, kernel: &Kernel, shape: &Shape, team: u64) -> Report {
        let place = kernel.place(self.actor.place);
        let name = kernel.signature.name();
        Report::new(self.kind, self.message).at(Site {
            kernel: name
                .trim_end_matches(LEAN_TWIN_SUFFIX)
                .trim_end_matches(TWIN_SUFFIX)
                .to_owned(),
            block: shape.block_index(team, self.actor.warp / shape.warps_per_block()),
            thread: point(shape.thread_number(self.actor.warp, self.lane) as u64, shape.block),
            line: place.line,
            source: place.sources.first().cloned(),
            called_at: place.sources.iter().skip(1).cloned().collect(),
        })
    }
}
