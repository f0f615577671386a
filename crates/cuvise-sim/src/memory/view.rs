//! The memory of a team, with its way to global memory.

use std::collections::HashSet;
use std::ops::Range;

use super::global::{Global, Host};
use super::local::Local;
use super::overlay::Overlay;
use super::parcel::Parcel;
use crate::check::finding::{Finding, Outcome};
use crate::check::{Footprint, Orders, Origins, Stamps};
use crate::code::Kernel;
use crate::config::Checks;
use crate::gpu::access::Actor;
use crate::gpu::shape::Shape;
use crate::heap::contents::{Backing, Contents, Mark};
use crate::report::{Kind, Report};

/// How a team gets at global memory.
pub(crate) enum Reach<'a> {
    /// It is this team's turn.
    Direct(&'a mut Global, &'a mut dyn Host),
    /// The team runs ahead of its turn, beside others. It writes to an overlay, and gives up as
    /// soon as it meets anything that depends on the order of teams.
    Ahead(&'a Global),
}

/// What one team has, and what the checks keep about it. It is used for one team after another.
pub(crate) struct TeamMemory<'k> {
    pub kernel: &'k Kernel,
    pub shape: Shape,
    pub checks: Checks,
    pub team: u64,
    pub(super) arguments: Contents,
    /// Each variable of each block.
    pub(super) shared: Vec<Contents>,
    /// By block.
    pub has_ended: Vec<bool>,
    /// By warp.
    pub locals: Vec<Local>,
    /// The host's memory that they take.
    pub local_bytes: usize,
    pub overlay: Overlay,
    pub orders: Orders,
    pub(super) stamps: Stamps,
    pub footprint: Footprint,
    pub origins: Origins,
    /// Room for what memory held before a store. It is taken out while in use.
    pub(super) before: Option<Box<Parcel>>,
    /// With `findings=warn`: the first of each kind at each place.
    pub warnings: Vec<Report>,
    warned: HashSet<(Kind, u32)>,
}

pub(crate) struct View<'a, 'k> {
    pub reach: Reach<'a>,
    pub own: &'a mut TeamMemory<'k>,
}

impl<'k> TeamMemory<'k> {
    pub fn new(kernel: &'k Kernel, shape: Shape, arguments: &[u8], checks: Checks) -> Self {
        let variables = (0..shape.blocks_per_team()).flat_map(|_| &kernel.shared.areas);
        let variable =
            |len| Contents::new(Backing::Small(vec![0; len]), Some(Backing::Small(vec![0; len])));
        Self {
            kernel,
            shape,
            checks,
            team: 0,
            arguments: Contents::new(Backing::Small(arguments.to_vec()), None),
            shared: variables
                .map(|area| variable(area.size(shape.dynamic_shared) as usize))
                .collect(),
            has_ended: vec![false; shape.blocks_per_team()],
            locals: Vec::new(),
            local_bytes: 0,
            overlay: Overlay::default(),
            orders: Orders::new(shape),
            stamps: Stamps::default(),
            footprint: Footprint::default(),
            origins: Origins::default(),
            before: Some(Box::default()),
            warnings: Vec::new(),
            warned: HashSet::new(),
        }
    }

    /// The bytes of a team's shared memory.
    pub fn shared_bytes(&self) -> usize {
        self.shared.iter().map(|variable| variable.bytes.extent().len()).sum()
    }

    pub fn start(&mut self, team: u64) {
        self.team = team;
        self.shared.iter_mut().for_each(Contents::forget);
        self.has_ended.fill(false);
        self.locals.clear();
        self.locals.resize_with(self.shape.warps_per_team(), Local::default);
        self.local_bytes = 0;
        self.orders.reset();
        self.stamps.clear();
        self.origins.clear();
    }

    /// The bytes and the marks at some addresses of one thread's local memory.
    pub fn local(
        &mut self,
        warp: usize,
        lane: usize,
        range: Range<usize>,
    ) -> (&mut [u8], &mut [Mark]) {
        self.locals[warp].get(lane, range, &mut self.local_bytes)
    }

    pub fn report(&self, finding: Finding) -> Report {
        finding.into_report(self.kernel, &self.shape, self.team)
    }
}

/// What stops a team that runs ahead. It then runs again in its turn, so nobody sees this.
pub(super) fn out_of_turn(actor: Actor) -> Box<Finding> {
    Finding::new(Kind::Internal, actor, 0, "")
}

impl View<'_, '_> {
    #[inline(always)]
    pub fn global(&self) -> &Global {
        match &self.reach {
            Reach::Direct(global, _) => global,
            Reach::Ahead(global) => global,
        }
    }

    pub fn is_ahead(&self) -> bool {
        matches!(self.reach, Reach::Ahead(_))
    }

    /// For what only a team whose turn it is may do.
    pub fn in_turn(&mut self, actor: Actor) -> Outcome<(&mut Global, &mut dyn Host)> {
        match &mut self.reach {
            Reach::Direct(global, host) => Ok((global, *host)),
            Reach::Ahead(_) => Err(out_of_turn(actor)),
        }
    }

    /// Tells of a bug that the kernel could outlive. It stops the kernel unless findings only warn.
    #[cold]
    pub fn object(
        &mut self,
        kind: Kind,
        actor: Actor,
        finding: impl FnOnce(&mut Self) -> Box<Finding>,
    ) -> Outcome {
        self.in_turn(actor)?;
        if !self.own.checks.only_warns {
            return Err(finding(self));
        }
        if self.own.warned.insert((kind, actor.place)) {
            let finding = finding(self);
            self.own.warnings.push(self.own.report(*finding));
        }
        Ok(())
    }

    /// A kernel's `free`. It says whether the address was a live result of `malloc`.
    pub fn free(&mut self, actor: Actor, address: u64) -> Outcome<bool> {
        let (global, host) = self.in_turn(actor)?;
        let is_live = host.free(address);
        if is_live && let Some((owner, len)) = global.discard(address) {
            self.own.stamps.forget(owner, len);
            self.own.footprint.forget(owner, len);
        }
        Ok(is_live)
    }
}
