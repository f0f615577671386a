//! Long runs from one thread, which fill the tracker's lists. They show that it waits where it must,
//! and only there.

use std::ops::Range;

use fastrand::Rng;

use crate::model::WHOLE;
use crate::model::{self, Buffer, MAX_STREAMS, Stream};

/// The tracker's locks work only inside the model checker.
fn on_one_thread(test: impl Fn() + Send + Sync + 'static) {
    shuttle::check_random(test, 1);
}

fn read(stream: &Stream, buffer: &Buffer, range: Range<u64>) {
    model::submit(stream, &[buffer.access(range, false)]);
}

fn write(stream: &Stream, buffer: &Buffer, range: Range<u64>) {
    model::submit(stream, &[buffer.access(range, true)]);
}

/// Has the host see all the work of `stream` finish. All later work then comes after it.
fn finish(stream: &Stream, streams: &[Stream]) {
    let clock = stream.backend.history().clock;
    stream.set_done(clock[stream.backend.index]);
    for other in streams {
        for (ours, finished) in other.backend.history().clock.iter_mut().zip(clock) {
            *ours = (*ours).max(finished);
        }
    }
}

fn run_at_random(seed: u64) {
    let random = &mut Rng::with_seed(seed);
    let streams = model::streams::<MAX_STREAMS>();
    let streams = &streams[..random.choice([2, 3, MAX_STREAMS]).unwrap()];
    let buffer = Buffer::new(&streams[0]);
    // With few whole uses, little finished work and few writes, the list grows until it is merged.
    let rarity = random.choice([4, 200]).unwrap();
    let writes_in_ten = random.choice([1, 5, 9]).unwrap();
    for _ in 0..300 {
        let stream = random.choice(streams).unwrap();
        let start = random.u64(..200);
        let part = start..start + random.u64(1..4);
        let range = if random.u32(..rarity) == 0 { WHOLE } else { part };
        model::submit(stream, &[buffer.access(range, random.u32(..10) < writes_in_ten)]);
        if random.u32(..rarity) == 0 {
            finish(random.choice(streams).unwrap(), streams);
        }
    }
    // This races with any use that the ledger has lost.
    write(&streams[0], &buffer, WHOLE);
}

#[test]
fn no_use_is_lost_from_a_long_run() {
    for seed in 0..60 {
        on_one_thread(move || run_at_random(seed));
    }
}

#[test]
fn reads_and_neighbouring_writes_wait_for_nothing() {
    on_one_thread(|| {
        let [first, second] = model::streams();
        let buffer = Buffer::new(&first);
        write(&first, &buffer, 4..8);
        read(&first, &buffer, 12..16);
        write(&second, &buffer, 0..4);
        write(&second, &buffer, 8..12);
        read(&second, &buffer, 12..16);
        assert_eq!(second.backend.history().waits, 0);
    });
}

#[test]
fn stream_waits_once_for_what_it_already_follows() {
    on_one_thread(|| {
        let [first, second] = model::streams();
        let buffers = [Buffer::new(&first), Buffer::new(&first)];
        buffers.iter().for_each(|buffer| write(&first, buffer, WHOLE));
        buffers.iter().for_each(|buffer| read(&second, buffer, WHOLE));
        assert_eq!(second.backend.history().waits, 1);
        assert!(buffers[1].ledger.is_owned_by(&second) && !buffers[1].ledger.is_owned_by(&first));
    });
}

#[test]
fn stream_stops_recording_events_once_nothing_waits_for_it() {
    on_one_thread(|| {
        let [first, second] = model::streams();
        let shared = Buffer::new(&first);
        write(&first, &shared, WHOLE);
        read(&second, &shared, WHOLE);
        let own = Buffer::new(&first);
        (0..200).for_each(|_| write(&first, &own, WHOLE));
        assert_eq!(first.backend.history().events, 1 + 64);
        assert_eq!(first.state.lock().marks.len(), 32);
    });
}

#[test]
fn ledger_stays_short_however_many_ranges_are_in_use() {
    on_one_thread(|| {
        let streams = model::streams::<2>();
        let buffer = Buffer::new(&streams[0]);
        for start in 0..500 {
            write(&streams[usize::from(start >= 250)], &buffer, start..start + 1);
            assert!(buffer.ledger.pending().len() <= 48);
        }
        streams.iter().for_each(|stream| finish(stream, &streams));
        assert!(buffer.ledger.pending().is_empty());
    });
}

#[test]
fn use_replaces_the_earlier_ones_that_it_covers() {
    on_one_thread(|| {
        let [stream] = model::streams();
        let buffer = Buffer::new(&stream);
        read(&stream, &buffer, 2..4);
        read(&stream, &buffer, 0..8);
        write(&stream, &buffer, 0..8);
        assert_eq!(buffer.ledger.pending().len(), 1);
    });
}

#[test]
fn few_ranges_are_kept_apart_exactly() {
    on_one_thread(|| {
        let [first, second] = model::streams();
        let buffer = Buffer::new(&first);
        (0..20).for_each(|index| write(&first, &buffer, 2 * index..2 * index + 1));
        (0..20).for_each(|index| write(&second, &buffer, 2 * index + 1..2 * index + 2));
        assert_eq!(second.backend.history().waits, 0);
    });
}

#[test]
fn uses_of_parts_that_have_gone_are_kept_in_a_short_list_until_they_finish() {
    on_one_thread(|| {
        let streams = model::streams::<1>();
        let mut whole = Buffer::new(&streams[0]);
        for start in 0..200 {
            let mut part = Buffer::new(&streams[0]);
            write(&streams[0], &part, start..start + 1);
            whole.ledger.absorb(part.ledger.pending_at_last());
        }
        let pending = whole.ledger.pending_at_last();
        assert!(pending.len() <= 48 && pending.iter().any(|it| it.operation == 200));
        finish(&streams[0], &streams);
        assert!(whole.ledger.pending_at_last().is_empty());
    });
}
