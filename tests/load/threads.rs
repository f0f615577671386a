//! The release thread. Each test counts or starves the threads of a process, so it gets its own.

use std::process::Command;
use std::{env, fs, thread};

use cuvise::Result;

use crate::{eventually, on};

/// Runs the calling test again in a child process, and says whether this is that child.
fn is_alone() -> bool {
    const CHILD: &str = "CUVISE_TEST_CHILD";
    if env::var_os(CHILD).is_some() {
        return true;
    }
    let mut child = Command::new(env::current_exe().unwrap());
    child.args(["--exact", thread::current().name().unwrap()]).env(CHILD, "1");
    let output = child.output().unwrap();
    let text = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && text.contains("1 passed"), "{text}");
    false
}

fn release_threads() -> usize {
    let names = fs::read_dir("/proc/self/task").unwrap().flatten().map(|it| it.path().join("comm"));
    names.filter(|path| fs::read(path).is_ok_and(|name| name == b"cuvise-release\n")).count()
}

#[test]
fn many_drops_in_a_callback_share_one_thread_that_then_ends() {
    if !is_alone() {
        return;
    }
    on("", |_, context| {
        let stream = context.stream()?;
        let events = (0..5000).map(|_| stream.event()).collect::<Result<Vec<_>>>()?;
        assert_eq!(release_threads(), 0);
        let (sender, receiver) = std::sync::mpsc::channel();
        stream.callback(move |_| {
            let counts = events.into_iter().map(drop).step_by(50).map(|()| release_threads());
            sender.send(counts.max()).unwrap();
        })?;
        // One that has retired can stay listed for a moment beside its successor.
        assert!(matches!(receiver.recv().unwrap(), Some(1..=2)));
        eventually(|| release_threads() == 0);
        Ok(())
    });
}

/// Runs `work` with too few addresses left for a new thread's stack.
fn without_new_threads(work: impl FnOnce()) {
    let statm = fs::read_to_string("/proc/self/statm").unwrap();
    let pages: u64 = statm.split(' ').next().unwrap().parse().unwrap();
    let mut old = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    unsafe { libc::getrlimit(libc::RLIMIT_AS, &mut old) };
    let tight = libc::rlimit { rlim_cur: pages * 4096 + (1 << 20), ..old };
    unsafe { libc::setrlimit(libc::RLIMIT_AS, &tight) };
    let can_start = thread::Builder::new().spawn(|| ()).is_ok();
    work();
    unsafe { libc::setrlimit(libc::RLIMIT_AS, &old) };
    assert!(!can_start, "the limit did not stop a thread");
}

#[test]
fn nothing_leaks_if_the_thread_cannot_start() {
    if !is_alone() {
        return;
    }
    on("", |_, context| {
        let stream = context.stream()?;
        let dropped_outside = (context.pinned::<u8>(4)?, stream.plain::<u8>(4)?);
        let dropped_inside = (context.pinned::<u8>(8)?, context.stream()?, stream.event()?);
        stream.synchronize()?;
        without_new_threads(|| {
            assert_eq!(stream.callback(|_| ()).unwrap_err().kind(), cuvise::ErrorKind::OutOfMemory);
            drop(dropped_outside);
        });
        let usage = context.memory_usage()?;
        assert_eq!(usage.free, usage.total);

        let (sender, receiver) = std::sync::mpsc::channel();
        stream.callback(move |_| {
            without_new_threads(|| drop(dropped_inside));
            sender.send(release_threads()).unwrap();
        })?;
        assert_eq!(receiver.recv().unwrap(), 0);
        stream.synchronize()
    });
}
