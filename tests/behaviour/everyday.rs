//! Finding a GPU by name, pinning memory that exists, waiting without spinning, and profilers.

use std::io::Write;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use cuvise::ErrorKind::{InvalidArgument, NoDevice};
use cuvise::{Launch, NvtxRange, Result, Settings, Uuid};

use crate::{Rig, Test, assert_refused, kind, mix};

pub const TESTS: &[Test] = tests_of![
    each_gpu_is_found_by_its_uuid,
    each_gpu_is_found_by_its_pci_address,
    buffer_of_any_kind_knows_its_context,
    registered_memory_is_the_owners_own,
    owner_is_dropped_after_the_last_use,
    map_of_a_file_feeds_copies_and_kernels,
    memory_is_registered_once_at_a_time,
    #[alone]
    sleeping_waits_give_the_same_results,
    profiler_calls_work_with_no_profiler,
];

fn each_gpu_is_found_by_its_uuid(rig: &Rig) -> Result<()> {
    for device in rig.driver.devices()? {
        let text = device.uuid()?.to_string();
        assert_eq!(text.split('-').map(str::len).collect::<Vec<_>>(), [3, 8, 4, 4, 4, 12]);
        let spellings = [
            format!(" {text}\r\n"),
            text.to_uppercase(),
            text.replace("GPU", "MIG"),
            text[4..].replace('-', ""),
        ];
        for spelling in spellings {
            assert_eq!(rig.driver.device_by_uuid(spelling.parse()?)?.ordinal(), device.ordinal());
        }
    }
    let known = "GPU-00112233-4455-6677-8899-aabbccddeeff";
    let uuid = Uuid(std::array::from_fn(|index| 0x11 * index as u8));
    assert_eq!(uuid.to_string(), known);
    assert_eq!(known.parse::<Uuid>()?, uuid);
    assert_refused(
        rig.driver.device_by_uuid(uuid),
        NoDevice,
        &rig.context.device().uuid()?.to_string(),
    );
    for wrong in [
        "",
        "GPU-0011",
        &known.replace('f', "g"),
        &format!("{known}0"),
        &format!("+{:031}", 0),
        "é",
    ] {
        assert_eq!(kind(wrong.parse::<Uuid>()), InvalidArgument, "{wrong}");
    }
    Ok(())
}

fn each_gpu_is_found_by_its_pci_address(rig: &Rig) -> Result<()> {
    for device in rig.driver.devices()? {
        let address = device.pci_address()?;
        let as_nvidia_smi = format!("0000{}\n", address.to_uppercase());
        let as_lspci = address.trim_start_matches("0000:");
        for spelling in [&address, &as_nvidia_smi, as_lspci, address.trim_end_matches(".0")] {
            // MIG instances share an address.
            assert_eq!(rig.driver.device_by_pci_address(spelling)?.pci_address()?, address);
        }
        if rig.is_simulated() {
            assert_eq!(address, format!("0000:{:02x}:00.0", device.ordinal() + 1));
        }
    }
    let known = rig.context.device().pci_address()?;
    assert_refused(rig.driver.device_by_pci_address("ffff:ff:1f.7"), NoDevice, &known);
    for wrong in ["", "3b", "0:0:0:0.0", "0000:3g:00.0", "3b:00.", "3b:00.0\0"] {
        assert_eq!(kind(rig.driver.device_by_pci_address(wrong)), InvalidArgument, "{wrong}");
    }
    Ok(())
}

fn buffer_of_any_kind_knows_its_context(rig: &Rig) -> Result<()> {
    let other = rig.context.device().create_context()?;
    for context in [&rig.context, &other] {
        let stream = context.stream()?;
        for len in [0, 4] {
            assert_eq!(stream.zeroed::<u8>(len)?.context(), context);
            assert_eq!(stream.managed::<u8>(len)?.context(), context);
            assert_eq!(context.pinned::<u8>(len)?.cast::<u32>()?.context(), context);
            assert_eq!(context.growable::<u8>(len)?.context(), context);
        }
    }
    Ok(())
}

fn registered_memory_is_the_owners_own(rig: &Rig) -> Result<()> {
    let numbers = vec![1u32, 2, 3, 4];
    let start = numbers.as_ptr();
    let mut head = rig.context.register(numbers)?;
    mix(&rig.stream, &rig.kernel("mix")?, None, &mut head, 1)?;
    let mut tail = head.split_off(2)?;
    assert_eq!(head.read()?.as_ptr(), start);
    assert_eq!(*head.read()?, [4, 7]);
    tail.write()?[0] = 0;
    assert_eq!(rig.stream.to_host(&tail)?, [0, 13]);
    assert!(rig.context.register(Vec::<u32>::new())?.is_empty());
    Ok(())
}

fn owner_is_dropped_after_the_last_use(rig: &Rig) -> Result<()> {
    /// Its elements are inside it, so they move with it.
    struct Owner {
        elements: [u32; 4],
        _witness: Arc<()>,
    }

    impl Deref for Owner {
        type Target = [u32];

        fn deref(&self) -> &[u32] {
            &self.elements
        }
    }

    impl DerefMut for Owner {
        fn deref_mut(&mut self) -> &mut [u32] {
            &mut self.elements
        }
    }

    let witness = Arc::new(());
    let registered =
        rig.context.register(Owner { elements: [6; 4], _witness: Arc::clone(&witness) })?;
    let mut copy = rig.stream.zeroed(4)?;
    let (graph, ()) = rig.context.record(|stream| stream.copy(&registered, &mut copy))?;
    drop(registered);
    rig.context.trim()?;
    assert_eq!(Arc::strong_count(&witness), 2);
    rig.stream.replay(&graph)?;
    drop(graph);
    assert_eq!(rig.stream.to_host(&copy)?, [6; 4]);
    rig.context.trim()?;
    assert_eq!(Arc::strong_count(&witness), 1);
    Ok(())
}

fn map_of_a_file_feeds_copies_and_kernels(rig: &Rig) -> Result<()> {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(cuvise::bytemuck::bytes_of(&[1.0f32, 2.0, 3.0])).unwrap();
    let map = match rig.context.register_read_only(unsafe { memmap2::Mmap::map(&file) }.unwrap()) {
        Err(error) if !rig.is_simulated() && error.call() == Some("cuMemHostRegister_v2") => {
            return rig.skip("this system cannot pin a read-only map");
        }
        map => map?,
    };
    let mut y = rig.stream.zeroed::<f32>(2)?;
    rig.stream.copy(map.slice(4..)?, y.view_mut().cast()?)?;
    let saxpy = rig.checked("saxpy")?;
    rig.stream.run(
        &saxpy,
        Launch::linear(2),
        (10.0f32, map.view().cast::<f32>()?, &mut y, 2u32),
    )?;
    assert_eq!(rig.stream.to_host(&y)?, [12.0, 23.0]);

    rig.stream.run(&saxpy, Launch::linear(2), (1.0f32, &y, &map, 2u32))?;
    rig.assert_told("read-only");
    assert_eq!(map.read()?[..4], 1.0f32.to_le_bytes());
    Ok(())
}

fn memory_is_registered_once_at_a_time(rig: &Rig) -> Result<()> {
    let shared: Arc<[u32]> = [3; 1024].into();
    let mut copy = rig.stream.zeroed(1024)?;
    for _ in 0..3 {
        let registered = rig.context.register_read_only(Arc::clone(&shared))?;
        assert_refused(
            rig.context.register_read_only(Arc::clone(&shared)),
            InvalidArgument,
            "pinned already",
        );
        rig.stream.copy(&registered, &mut copy)?;
    }
    assert_eq!(rig.stream.to_host(&copy)?, [3; 1024]);
    Ok(())
}

fn sleeping_waits_give_the_same_results(rig: &Rig) -> Result<()> {
    rig.context.configure(Settings::default().sleeping_waits(true));
    let stream = rig.context.stream()?;
    let mut pinned = rig.context.pinned(2)?;
    let start = stream.timed_event()?;
    let x = stream.filled(2, 4u32)?;
    assert_eq!(stream.to_host(&x)?, [4, 4]);
    stream.copy(&x, &mut pinned)?;
    assert_eq!(*pinned.read()?, [4, 4]);
    stream.timed_event()?.elapsed_since(&start)?;
    drop(stream.shared_event()?);

    let arguments = (&x, &mut stream.zeroed::<u32>(1)?, 0u32, 2u32);
    stream.run(&rig.checked("mix")?, Launch::linear(2), arguments)?;
    assert_eq!(kind(stream.synchronize()), cuvise::ErrorKind::Violation);
    assert!(stream.is_done()?);
    rig.context.synchronize()
}

fn profiler_calls_work_with_no_profiler(rig: &Rig) -> Result<()> {
    rig.context.set_name("engine");
    rig.stream.set_name("with a \0 in it");
    rig.context.start_profiler()?;
    let range = NvtxRange::start("step");
    assert_eq!(rig.stream.to_host(&rig.stream.filled(1, 1u8)?)?, [1]);
    drop(range);
    rig.context.stop_profiler()?;
    if let Some(machine) = &rig.machine {
        let both = || rig.context.start_profiler().and_then(|()| rig.context.stop_profiler());
        let (outcome, mut calls) = machine.calls(both);
        calls.retain(|call| call.starts_with("cuProfiler"));
        assert_eq!(calls, ["cuProfilerStart", "cuProfilerStop"]);
        outcome?;
    }
    Ok(())
}
