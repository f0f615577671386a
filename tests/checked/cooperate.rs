//! Random kernels whose threads wait for each other, in each way that a failed thread could hold up.
//!
//! None has a race, so its result does not depend on the order in which its warps run. Its pointers are
//! in a struct.

use std::sync::Arc;

use fastrand::Rng;

use crate::case::{Argument, Case, Memory};

/// `%sum` is each thread's own result. A block with several rows of threads would race, and so traps.
const HEAD: &str = r"
.version 8.0
.target sm_80
.address_size 64
.visible .entry k(.param .align 8 .b8 job[24], .param .u64 result, .param .u32 a) {
.reg .b64 %input, %output, %at; .reg .pred %p, %some;
.reg .b32 %thread, %threads, %warp, %n, %a, %sum, %i, %value, %count;
.shared .align 4 .b32 tile[128]; .shared .align 4 .b32 flag;
ld.param.u64 %input, [job]; ld.param.u64 %output, [job+8]; ld.param.u32 %n, [job+16]; ld.param.u32 %a, [a];
mov.u32 %thread, %tid.x; mov.u32 %threads, %ntid.x; shr.u32 %warp, %thread, 5; mov.u32 %sum, %ctaid.x;
mov.u32 %i, %tid.y; setp.ne.u32 %p, %i, 0; @%p trap;
";

const TAIL: &str = "ld.param.u64 %at, [result]; red.global.add.u32 [%at], %sum; ret;\n}\n";

/// Sets `%value` to `input[%i]`, and adds it to the sum.
const LOAD: &str = "mad.wide.u32 %at, %i, 4, %input; ld.global.u32 %value, [%at]; mad.lo.u32 %sum, %sum, 3, %value;";

/// Adds the sum to `output[%i]`.
const STORE: &str = "mad.wide.u32 %at, %i, 4, %output; red.global.add.u32 [%at], %sum;";

pub fn kernel(random: &mut Rng) -> Arc<str> {
    // Each step is a scope, so they can all use the same labels.
    let steps: String =
        (0..random.usize(2..7)).map(|_| format!("{{ {} }}\n", step(random))).collect();
    format!("{HEAD}{steps}{TAIL}").into()
}

pub fn case(ptx: &Arc<str>, random: &mut Rng) -> Case {
    let n = random.usize(20..150);
    let mut array = |is_mutable| {
        let len = n - random.choice([0, 0, 0, 0, 0, 1, 2, n / 2]).unwrap();
        Memory::of(&Vec::from_iter((0..len).map(|_| random.u32(..8))), is_mutable)
    };
    let views = [false, true].map(&mut array).into();
    let case = Case { views, ..Case::new(ptx, "k", random.u32(1..4), 32 * random.u32(2..5)) };
    case.with(Argument::Job([0, 1], n as u32)).output(&[0u32]).int(random.usize(..140))
}

/// One that all threads wait at.
fn barrier(random: &mut Rng) -> &'static str {
    let all = [
        "bar.sync 0;",
        "barrier.sync 0;",
        "bar.sync 1, %threads;",
        "barrier.sync 2, %threads;",
        "setp.eq.u32 %p, %warp, 1; @%p barrier.sync 2, %threads; @!%p barrier.sync 2;",
        "bar.red.popc.u32 %i, 3, %threads, %p; setp.eq.u32 %p, %i, 999;",
    ];
    random.choice(all).unwrap()
}

/// Has some of the threads make an access at an index that is below `%n`, unless `a` is not.
fn access(random: &mut Rng) -> String {
    let chosen = [
        "eq.u32 %some, %thread, %a",
        "eq.u32 %some, %warp, 1",
        "lt.u32 %some, %thread, %a",
        "eq.u32 %some, 0, 0",
    ];
    let index = [
        "rem.u32 %i, %sum, %n;",
        "rem.u32 %i, %thread, %n;",
        "sub.u32 %i, %n, 1;",
        "shr.u32 %i, %a, 2;",
    ];
    format!(
        "{{ setp.{}; @!%some bra SKIP; {} {} SKIP: }}",
        random.choice(chosen).unwrap(),
        random.choice(index).unwrap(),
        random.choice([LOAD, LOAD, STORE]).unwrap(),
    )
}

fn step(random: &mut Rng) -> String {
    let access = access(random);
    let [first, second] = [(); 2].map(|()| barrier(random));
    let step = match random.u8(..10) {
        // Lanes leave this loop in different rounds.
        0 => format!(
            "mov.u32 %i, %thread; setp.ge.u32 %p, %i, %n; @%p bra DONE;
            AGAIN: {LOAD} add.u32 %i, %i, %threads; setp.lt.u32 %p, %i, %n; @%p bra AGAIN; DONE: {first}"
        ),
        // Each thread takes another's sum.
        1 => format!(
            "{access} mov.u32 %i, tile; mad.lo.u32 %i, %thread, 4, %i; st.shared.u32 [%i], %sum; {first}
            add.u32 %value, %thread, 33; rem.u32 %value, %value, %threads; mov.u32 %i, tile;
            mad.lo.u32 %i, %value, 4, %i; ld.shared.u32 %sum, [%i]; {second}"
        ),
        2 => format!("{access} shfl.sync.bfly.b32 %value, %sum, 5, 31, -1; add.u32 %sum, %sum, %value;"),
        // The loop counts the odd numbers that the first thread finds.
        3 => format!(
            "{{ .reg .b32 %next; mov.u32 %count, 0; shr.u32 %next, %a, 3;
            AGAIN: setp.ne.u32 %p, %thread, 0; @%p bra MEET;
            mov.u32 %i, %next; {LOAD} st.shared.u32 [flag], %value; add.u32 %next, %next, 1;
            MEET: {first} ld.shared.u32 %value, [flag]; and.b32 %value, %value, 1; setp.eq.u32 %some, %value, 0;
            @%some bra SAME; add.u32 %count, %count, 1;
            SAME: {second} setp.lt.u32 %p, %count, 3; @%p bra AGAIN; }}"
        ),
        // A warp goes on until its first lane finds a number over 3.
        4 => format!(
            "mov.u32 %i, %warp; and.b32 %count, %thread, 31;
            AGAIN: mov.u32 %value, 0; setp.ne.u32 %p, %count, 0; @%p bra VOTE; {LOAD} add.u32 %i, %i, 1;
            VOTE: setp.gt.u32 %p, %value, 3; vote.sync.any.pred %p, %p, -1; @!%p bra AGAIN;"
        ),
        // All spin on a flag that one thread raises.
        5 => format!(
            "setp.eq.u32 %p, %thread, 0; @%p st.shared.u32 [flag], 0; {first} {access}
            rem.u32 %i, %a, %threads; setp.eq.u32 %p, %thread, %i; @%p st.volatile.shared.u32 [flag], 1;
            AGAIN: ld.volatile.shared.u32 %value, [flag]; setp.eq.u32 %p, %value, 0; @%p bra AGAIN; {second}"
        ),
        // One thread of each warp makes its access under a lock.
        6 => format!(
            "setp.eq.u32 %p, %thread, 0; @%p st.shared.u32 [flag], 0; {first}
            and.b32 %i, %thread, 31; setp.ne.u32 %p, %i, 0; @%p bra DONE;
            AGAIN: atom.shared.cas.b32 %value, [flag], 0, 1; setp.ne.u32 %p, %value, 0; @%p bra AGAIN;
            {access} atom.shared.exch.b32 %value, [flag], 0; DONE: {second}"
        ),
        // The first warp runs ahead of the second for three rounds.
        7 => format!(
            "mov.u32 %count, 0; setp.gt.u32 %p, %warp, 1; @%p bra DONE;
            AGAIN: setp.eq.u32 %p, %warp, 1; @%p bra TAKE;
            {access} bar.arrive 4, 64; bar.sync 5, 64; bra NEXT;
            TAKE: bar.sync 4, 64; {access} bar.arrive 5, 64;
            NEXT: add.u32 %count, %count, 1; setp.lt.u32 %p, %count, 3; @%p bra AGAIN; DONE: {first}"
        ),
        8 => format!("add.u32 %i, %warp, 125; setp.eq.u32 %p, %i, %a; @%p trap; {first}"),
        _ => format!("{access} {first}"),
    };
    format!("setp.eq.u32 %p, %thread, 1; {step}")
}
