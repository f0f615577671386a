//! What runs in the background on Hopper, each with a planted bug and its correct twin.

use cuvise::tensor_map::{Layout, TensorMap};
use cuvise::{Context, Launch, Result};
use cuvise_sim::{Kind, Machine};

use super::host::Host;
use super::kernel;
use super::trials::{Need, Test, tests_of};

pub const TESTS: &[Test] = tests_of![
    #[needs(Need::ExactArch(90))]
    correct_twins_give_their_results,
    each_mistake_is_found,
    #[needs(Need::ArchFrom(90))]
    tensor_store_writes_whole_chunks,
];

/// A kernel whose thread 0 stores `%result`. `MISTAKE` stands where one of two texts goes.
struct Twins {
    code: &'static str,
    right: &'static str,
    wrong: &'static str,
    /// The blocks of its one cluster, and their threads.
    shape: (u32, u32),
    result: u32,
    finding: (Kind, &'static str),
}

/// The tile is all bytes of 1, so each sum is 32.
const PRODUCT: &str = "st.shared.u32 [%own], 0x01010101; fence.proxy.async; bar.sync 0;
    bfe.u32 %word, %tile, 4, 14; cvt.u64.u32 %matrix, %word;";
const MULTIPLY: &str = "wgmma.fence.sync.aligned;
    wgmma.mma_async.sync.aligned.m64n8k32.s32.u8.u8 {%sum0, %sum1, %sum2, %sum3}, %matrix, %matrix, 0;
    wgmma.commit_group.sync.aligned;";

/// `%there` is the tile in the other block, where the barrier at byte 64 waits for 4 bytes.
const PAIR: &str = "st.shared.u32 [%tile], 30; mbarrier.init.shared.b64 [%tile+64], 1;
    mbarrier.arrive.expect_tx.shared.b64 _, [%tile+64], 4;
    mov.u32 %word, %cluster_ctarank; xor.b32 %word, %word, 1; mapa.shared::cluster.u32 %there, %tile, %word;
    barrier.cluster.arrive; barrier.cluster.wait;";
const AWAIT: &str = "again: mbarrier.try_wait.parity.acquire.cluster.shared::cta.b64 %p, [%tile+64], 0; @!%p bra again;";
const SEND: &str =
    "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.u32 [%there], 32, [%there+64];";
const MEET: &str = "barrier.cluster.arrive; barrier.cluster.wait;";

const WAIT: &str = "wgmma.wait_group.sync.aligned 0;";
const UNFINISHED: (Kind, &str) =
    (Kind::Uninitialised, "the result of a `wgmma` is used before it is waited for");

const ALL: &[Twins] = &[
    Twins { code: "PRODUCT MULTIPLY MISTAKE mov.b32 %result, %sum0;", right: WAIT, wrong: "", shape: (1, 128), result: 32, finding: UNFINISHED },
    Twins {
        code: "PRODUCT MULTIPLY MISTAKE add.u32 %result, %sum0, 1; wgmma.wait_group.sync.aligned 0;",
        right: "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 1;",
        wrong: "wgmma.wait_group.sync.aligned 1;",
        shape: (1, 128),
        result: 33,
        finding: UNFINISHED,
    },
    Twins {
        code: "PRODUCT MULTIPLY MISTAKE bar.sync 0; st.shared.u32 [%own], 0; bar.sync 0;
            wgmma.wait_group.sync.aligned 0; mov.b32 %result, %sum0;",
        right: WAIT,
        wrong: "",
        shape: (1, 128),
        result: 32,
        finding: (Kind::SharedRace, "which changed before it was waited for"),
    },
    Twins {
        code: "PRODUCT MISTAKE MULTIPLY wgmma.wait_group.sync.aligned 0; mov.b32 %result, %sum0;",
        right: "",
        wrong: "setp.ge.u32 %p, %thread, 96; @%p ret;",
        shape: (1, 128),
        result: 32,
        finding: (Kind::DivergentBarrier, "all 128 threads of a warpgroup"),
    },
    Twins {
        code: "setp.lt.u32 %p, %thread, 128; @%p bra more; MISTAKE ret;
            more: setmaxnreg.inc.sync.aligned.u32 88; mov.b32 %result, 1;",
        right: "setmaxnreg.dec.sync.aligned.u32 40;",
        wrong: "setmaxnreg.dec.sync.aligned.u32 48;",
        shape: (1, 256),
        result: 1,
        finding: (Kind::StepLimit, "has not ended"),
    },
    Twins {
        code: "PAIR SEND MEET MISTAKE ld.shared.u32 %result, [%tile]; add.u32 %result, %result, 1; { AWAIT } MEET",
        right: "{ AWAIT }",
        wrong: "",
        shape: (2, 1),
        result: 33,
        finding: (Kind::Uninitialised, "before the asynchronous copy to them is waited for"),
    },
    Twins {
        code: "PAIR red.async.relaxed.cluster.shared::cluster.mbarrier::complete_tx::bytes.add.u32 [%there], 2, [%there+64];
            MEET MISTAKE ld.shared.u32 %result, [%tile]; setp.ne.u32 %p, %result, 32; @%p trap; { AWAIT } MEET",
        right: "{ AWAIT }",
        wrong: "",
        shape: (2, 1),
        result: 32,
        finding: (Kind::Trap, "trap"),
    },
    Twins {
        code: "PAIR SEND MISTAKE MEET mov.b32 %result, 1;",
        right: AWAIT,
        wrong: "",
        shape: (2, 1),
        result: 1,
        finding: (Kind::UseAfterFree, "a block ends while this copy"),
    },
    Twins {
        code: "PAIR ld.shared::cluster.u32 %result, [%there]; MISTAKE",
        right: MEET,
        wrong: "",
        shape: (2, 1),
        result: 30,
        finding: (Kind::OutOfBounds, "a block that has ended"),
    },
    Twins {
        code: "mov.b32 %result, MISTAKE; mbarrier.init.shared.b64 [%tile], %result;",
        right: "1048575",
        wrong: "1048576",
        shape: (1, 1),
        result: 1_048_575,
        finding: (Kind::Trap, "cannot count to 1048576"),
    },
];

impl Twins {
    fn run(&self, context: &Context, text: &str) -> Result<u32> {
        let parts = [
            ("MISTAKE", text),
            ("PRODUCT", PRODUCT),
            ("MULTIPLY", MULTIPLY),
            ("PAIR", PAIR),
            ("AWAIT", AWAIT),
            ("SEND", SEND),
            ("MEET", MEET),
        ];
        let code =
            parts.iter().fold(self.code.to_owned(), |code, (name, part)| code.replace(name, part));
        let ptx = format!(
            ".version 8.1\n.target sm_90a\n.address_size 64
            .visible .entry k(.param .u64 out) .maxnreg 64 {{
            .shared .align 128 .b8 tile[512];
            .reg .pred %p; .reg .b32 %tile, %thread, %own, %there, %word, %result, %sum<4>; .reg .b64 %matrix, %out;
            mov.u32 %tile, tile; mov.u32 %thread, %tid.x; mad.lo.u32 %own, %thread, 4, %tile;
            {code}
            mov.u32 %word, %ctaid.x; or.b32 %word, %word, %thread; setp.eq.u32 %p, %word, 0;
            ld.param.u64 %out, [out]; @%p st.global.u32 [%out], %result; ret; }}"
        );
        let stream = context.stream()?;
        let mut out = stream.zeroed::<u32>(1)?;
        let (blocks, threads) = self.shape;
        let launch = Launch::new(blocks, threads).cluster(blocks);
        unsafe { stream.launch(&kernel(context, &ptx, "k"), launch, (&mut out,)) }?;
        Ok(stream.to_host(&out)?[0])
    }
}

fn correct_twins_give_their_results() {
    let host = Host::new("driver=13.5,gpu=h100");
    for twins in ALL {
        assert_eq!(twins.run(&host.context, twins.right).unwrap(), twins.result, "{}", twins.code);
    }
    host.finish();
}

fn each_mistake_is_found() {
    for twins @ Twins { code, wrong, finding: (kind, words), .. } in ALL {
        let machine: Machine = "driver=13.5,gpu=h100,steps=100000".parse().unwrap();
        twins.run(&machine.context().unwrap(), wrong).expect_err(code);
        let report = &machine.reports()[0];
        assert!(report.kind() == *kind && report.to_string().contains(words), "{code}: {report}");
    }
}

/// A row of 5 words is written up to its eighth.
fn tensor_store_writes_whole_chunks() {
    let ptx = ".version 8.0\n.target sm_90\n.address_size 64
        .visible .entry k(.param .align 64 .b8 map[128]) {
        .shared .align 128 .b8 tile[48]; .reg .b64 %map; mov.u64 %map, map; cvta.param.u64 %map, %map;
        st.shared.v4.u32 [tile], {1, 1, 1, 1}; st.shared.v4.u32 [tile+16], {2, 2, 2, 2};
        st.shared.v4.u32 [tile+32], {3, 3, 3, 3}; fence.proxy.async;
        cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%map, {0, 0}], [tile];
        cp.async.bulk.commit_group; cp.async.bulk.wait_group 0; ret; }";
    let host = Host::new("driver=13.5,gpu=h100");
    let stream = host.context.stream().unwrap();
    let mut words = stream.zeroed::<u32>(12).unwrap();
    let map =
        TensorMap::writing(&mut words, &Layout::tiled(&[5, 1], &[12, 1]).strides(&[12])).unwrap();
    unsafe { stream.launch(&kernel(&host.context, ptx, "k"), Launch::new(1, 1), (&map,)) }.unwrap();
    let words = stream.to_host(&words).unwrap();
    assert!(
        words[..5] == [1, 1, 1, 1, 2] && words[5..8] != [0; 3] && words[8..] == [0; 4],
        "{words:?}"
    );
}
