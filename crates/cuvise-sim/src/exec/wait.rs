//! Lanes that wait: at barriers, and for the rest of an exchange or a matrix instruction.

use cuvise_ptx::internal::typed::Operation;

use super::exchange::{Inputs, Outputs, exchange};
use super::meeting::{Arrival, Gate};
use super::path::{Early, Path, Wait, Warp};
use super::step::Cx;
use super::team::Team;
use crate::check::Doubt;
use crate::check::finding::{Finding, Outcome};
use crate::code::{Action, Barrier, Exchange, Matrix};
use crate::gpu::access::Actor;
use crate::gpu::lanes::{ballot, first_lane, lanes, lanes_where};
use crate::report::Kind;

impl Cx<'_, '_, '_> {
    /// An exchange that every live lane has come to together.
    pub fn exchange(&mut self, step: &Exchange) -> Outcome {
        self.rely_on_steering(step)?;
        let input = |index: usize| step.inputs.get(index).copied().unwrap_or(step.members);
        let inputs = Inputs {
            present: self.mask,
            members: &self.registers[step.members],
            values: [0, 1, 2].map(|index| &self.registers[input(index)]),
            doubt: self.doubts.of(input(0)).within(self.mask),
        };
        let outputs = self.team.exchange(step, &inputs, self.actor);
        self.deliver(step, &outputs);
        Ok(())
    }

    fn rely_on_steering(&mut self, step: &Exchange) -> Outcome {
        self.rely_on(step.members, "the mask of a warp instruction")
    }

    fn deliver(&mut self, step: &Exchange, outputs: &Outputs) {
        // The lane to read from may be undefined too.
        let steering = step.inputs.get(1).map(|&slot| self.doubts.of(slot).computed());
        let doubts = [outputs.doubt.or(steering.unwrap_or_default()), Doubt::default()];
        for ((&to, values), doubt) in step.outputs.iter().zip(&outputs.values).zip(doubts) {
            self.write(to, values, doubt);
        }
    }

    /// Every live lane must run it.
    pub fn matrix(&mut self, step: &Matrix) -> Outcome {
        self.team.tick(self.actor.warp);
        match step {
            Matrix::Product(product) => self.product(product),
            Matrix::GroupProduct(product) => self.group_product(product)?,
            Matrix::LoadTile(tile) => self.load_tile(tile)?,
            Matrix::StoreTile(tile) => self.store_tile(tile)?,
            Matrix::LoadRows(rows, at) => self.load_rows(rows, *at)?,
            Matrix::StoreRows(rows, at) => self.store_rows(rows, *at)?,
            Matrix::Transpose { to, from } => self.transpose(to, from),
        }
        self.team.tick(self.actor.warp);
        Ok(())
    }
}

impl Team<'_, '_> {
    fn exchange(&mut self, step: &Exchange, inputs: &Inputs<'_>, actor: Actor) -> Outputs {
        self.tick(actor.warp);
        self.steps += 4;
        let own = &mut *self.memory.own;
        let is_checked = own.checks.uninitialised && own.checks.shuffles;
        exchange(step.kind, inputs, actor, is_checked.then_some(&mut own.origins))
    }
}

impl<'k> Warp<'k> {
    pub fn arrive_in_block(
        &mut self,
        path: &mut Path,
        barrier: &Barrier,
        team: &mut Team<'_, 'k>,
    ) -> Outcome {
        let mut cx = self.cx(*path, team);
        let id @ ..16 = cx.uniform(barrier.id) as u32 as usize else {
            let message = "a block has only the barriers 0 to 15";
            return cx.fail(Kind::OutOfBounds, first_lane(cx.mask), message);
        };
        let expected =
            barrier.threads.map(|slot| cx.uniform(slot) as usize).filter(|&threads| threads > 0);
        let mut ayes = 0;
        if let Some(tally) = barrier.tally {
            cx.rely_on(tally.predicate, "a barrier's vote")?;
            ayes = (ballot(&cx.registers[tally.predicate]) & path.mask).count_ones() as usize;
        }
        let gate = Gate::Block { block: self.block, id: id as u8 };
        if barrier.is_aligned && team.memory.own.checks.barriers {
            self.check_alignment(*path, gate, id, barrier.waits && expected.is_none(), team)?;
        }
        let here = self.early[id].lanes | path.mask;
        let completes_warp = self.live & !here == 0;
        let place = barrier.is_aligned.then_some(self.step(*path).place);
        self.early[id] =
            if completes_warp { Early::default() } else { Early { lanes: here, place } };
        let threads = path.mask.count_ones() as usize;
        let openings =
            team.arrive(gate, self.index, Arrival { threads, ayes, expected, completes_warp });
        *path = if barrier.waits {
            Path { wait: Wait::Gate(gate, openings), ..*path }
        } else {
            path.next()
        };
        Ok(())
    }

    /// The lanes of a warp must meet at the same aligned barrier. So must all threads, where it
    /// waits for all; warps that do different jobs say how many they are.
    fn check_alignment(
        &self,
        path: Path,
        gate: Gate,
        id: usize,
        is_for_all: bool,
        team: &mut Team<'_, 'k>,
    ) -> Outcome {
        let actor = self.actor(path);
        let lane = first_lane(path.mask);
        let round = &mut team.meetings.at(gate).current;
        let early = self.early[id];
        let other = match early.place.filter(|_| round.threads > 0) {
            _ if is_for_all => *round.leader.get_or_insert((actor, lane)),
            Some(place) => (Actor { place, ..actor }, first_lane(early.lanes)),
            None => return Ok(()),
        };
        if other.0.place == actor.place {
            return Ok(());
        }
        let thread = team.grid.shape.thread_number(other.0.warp, other.1);
        let line = team.grid.kernel.place(other.0.place).line;
        team.memory.object(Kind::DivergentBarrier, actor, |_| {
            let message = format!(
                "threads meet at different barriers: thread {thread} is at the one on PTX line {line}; \
                 move the barrier out of the branch"
            );
            Finding::new(Kind::DivergentBarrier, actor, lane, message)
        })
    }

    fn cluster_gate(&self, team: &Team<'_, '_>) -> Gate {
        Gate::Cluster(self.block / team.grid.shape.blocks_per_cluster() as u16)
    }

    pub fn arrive_in_cluster(&mut self, path: Path, team: &mut Team<'_, 'k>) {
        let arrival = Arrival { threads: path.mask.count_ones() as usize, ..Arrival::default() };
        let openings = team.arrive(self.cluster_gate(team), self.index, arrival);
        lanes(path.mask).for_each(|lane| self.cluster_openings[lane] = openings);
    }

    pub fn wait_for_cluster(&self, path: Path, team: &Team<'_, '_>) -> Wait {
        let openings = lanes(path.mask).map(|lane| self.cluster_openings[lane]).max();
        Wait::Gate(self.cluster_gate(team), openings.unwrap_or(0))
    }

    pub fn wait_for_group(&self, path: Path, team: &mut Team<'_, 'k>) -> Wait {
        let gate = Gate::of_warpgroup(self.index, &team.grid.shape);
        let arrival = Arrival { threads: path.mask.count_ones() as usize, ..Arrival::default() };
        Wait::Gate(gate, team.arrive(gate, self.index, arrival))
    }

    /// Moves on the paths whose wait is over. Says whether there were any.
    pub fn wake(&mut self, team: &mut Team<'_, 'k>) -> Outcome<bool> {
        let mut has_moved = false;
        let mut index = 0;
        while let Some(&path) = self.paths.get(index) {
            // Lanes that are still on their way here should come first, as they usually do.
            let is_behind =
                |it: &Path| it.wait == Wait::No && it.frame == path.frame && it.pc <= path.pc;
            match path.wait {
                Wait::Gate(gate, openings) if team.meetings.at(gate).openings > openings => {
                    self.depart(path, gate, team);
                    self.paths[index] = path.next();
                    has_moved = true;
                }
                Wait::Lanes if !self.paths.iter().any(is_behind) => {
                    has_moved |= self.convene(path, team)?
                }
                _ => {}
            }
            index += 1;
        }
        Ok(has_moved)
    }

    fn depart(&mut self, path: Path, gate: Gate, team: &mut Team<'_, 'k>) {
        let round = &team.meetings.at(gate).last;
        if team.memory.own.checks.races {
            team.memory.own.orders.depart(self.index, &round.gathering);
        }
        if let Action::Barrier(barrier) = &self.step(path).action
            && let Some(tally) = barrier.tally
        {
            let value = match tally.operation {
                Operation::And => (round.ayes == round.threads).into(),
                Operation::Or => (round.ayes > 0).into(),
                _ => round.ayes as u64,
            };
            self.cx(path, team).write_all(tally.to, value);
        }
    }

    /// Runs the step that `first` waits at, if the lanes that it needs have come.
    fn convene(&mut self, first: Path, team: &mut Team<'_, 'k>) -> Outcome<bool> {
        let Action::Matrix(matrix) = &self.step(first).action else {
            return self.exchange(first, team);
        };
        let is_here =
            |it: &Path| it.wait == Wait::Lanes && it.frame == first.frame && it.pc == first.pc;
        if !self.paths.iter().all(is_here) {
            return Ok(false);
        }
        let whole = Path { mask: self.live, ..first };
        self.cx(whole, team).matrix(matrix)?;
        self.paths = vec![whole.next()];
        Ok(true)
    }

    /// Lanes may wait at different copies of the same instruction, so their inputs are gathered.
    fn exchange(&mut self, first: Path, team: &mut Team<'_, 'k>) -> Outcome<bool> {
        let Action::Exchange(step) = &self.step(first).action else { return Ok(false) };
        let mnemonic = |path| &team.grid.kernel.place(self.step(path).place).mnemonic;
        let peer = |(index, &path): (usize, &Path)| match &self.step(path).action {
            Action::Exchange(theirs)
                if path.wait == Wait::Lanes && mnemonic(path) == mnemonic(first) =>
            {
                Some((index, path, &**theirs))
            }
            _ => None,
        };
        let peers: Vec<_> = self.paths.iter().enumerate().filter_map(peer).collect();

        let mut gathered = [[0; 32]; 4];
        let mut waiting = 0;
        let mut doubt = Doubt::default();
        for &(_, path, theirs) in &peers {
            let frame = &self.frames[path.frame];
            for (input, &slot) in
                gathered.iter_mut().zip([&theirs.members].into_iter().chain(&theirs.inputs))
            {
                lanes(path.mask).for_each(|lane| input[lane] = frame.registers[slot][lane]);
            }
            let shared = theirs.inputs.first().map(|&slot| frame.doubts.of(slot).within(path.mask));
            doubt = doubt.or(shared.unwrap_or_default());
            waiting |= path.mask;
        }
        let [members, values @ ..] = &gathered;
        let present = lanes_where(waiting, |lane| members[lane] as u32 & self.live & !waiting == 0);
        if present == 0 {
            return Ok(false);
        }
        let inputs =
            Inputs { present, members, values: values.each_ref(), doubt: doubt.within(present) };
        let outputs = team.exchange(step, &inputs, self.actor(first));
        for (index, path, theirs) in
            peers.into_iter().filter(|(_, path, _)| path.mask & present != 0)
        {
            let done = Path { mask: path.mask & present, ..path };
            let mut cx = self.cx(done, team);
            cx.rely_on_steering(theirs)?;
            cx.deliver(theirs, &outputs);
            self.paths[index] = done.next();
            self.paths.extend(
                (done.mask != path.mask).then_some(Path { mask: path.mask & !present, ..path }),
            );
        }
        Ok(true)
    }
}
