use super::*;
use crate::CudaVersion;

fn sample(ptx: &str) -> Compiled {
    let names = vec![("k<int>".into(), "_Z1kIiEvv".into())];
    Compiled {
        ptx: ptx.into(),
        cubin: vec![0x7f, 0],
        names,
        ..Compiled::new(CudaVersion::new(12, 9), "note")
    }
}

/// Whether the entry was there. Either way the result has to be right.
fn is_hit(cache: &Cache, ptx: &str) -> bool {
    let key = Key::new("test").with(ptx);
    let Some(compiled) = cache.get(&key) else {
        cache.put(&key, &sample(ptx));
        return false;
    };
    assert_eq!(compiled.encode(), sample(ptx).encode());
    compiled.is_cached()
}

fn file_of(cache: &Cache, ptx: &str) -> PathBuf {
    cache.entries().unwrap().join(Key::new("test").with(ptx).finish().to_hex().as_str())
}

fn age(path: &Path, hours: u32) {
    File::options()
        .write(true)
        .open(path)
        .unwrap()
        .set_modified(SystemTime::now() - HOUR * hours)
        .unwrap();
}

#[test]
fn entry_of_format_1_is_read_and_written_to_the_byte() {
    let folder = tempfile::tempdir().unwrap();
    let cache = Cache::at(folder.path());
    assert!(!is_hit(&cache, "ret;"));
    let stored = fs::read(file_of(&cache, "ret;")).unwrap();
    assert_eq!(stored, include_bytes!("../../tests/cache-format-1.bin"));
    assert!(is_hit(&cache, "ret;"));
}

#[test]
fn damaged_entry_is_a_miss_and_is_replaced() {
    let folder = tempfile::tempdir().unwrap();
    let cache = Cache::at(folder.path());
    assert!(!is_hit(&cache, "one") && !is_hit(&cache, "two"));
    let path = file_of(&cache, "one");
    let of_another_key = fs::read(file_of(&cache, "two")).unwrap();
    let whole = fs::read(&path).unwrap();
    let flipped = |at: usize| [&whole[..at], &[!whole[at]], &whole[at + 1..]].concat();
    let damages = (0..whole.len()).flat_map(|at| [whole[..at].to_vec(), flipped(at)]);
    for damaged in damages.chain([of_another_key]) {
        fs::write(&path, damaged).unwrap();
        assert!(!is_hit(&cache, "one") && is_hit(&cache, "one"));
    }
}

#[test]
fn folder_that_cannot_be_written_costs_only_speed() {
    let file = tempfile::NamedTempFile::new().unwrap();
    for cache in [Cache::at(file.path()), Cache::off()] {
        assert!(!is_hit(&cache, "one") && !is_hit(&cache, "one"));
        assert_eq!(cache.usage(), Usage::default());
    }
}

#[test]
fn entries_used_least_recently_go_first_and_other_files_stay() {
    let folder = tempfile::tempdir().unwrap();
    let cache = Cache::at(folder.path());
    assert!(!is_hit(&cache, "a") && !is_hit(&cache, "b"));
    let cache = cache.clone().with_limit(cache.usage().bytes());
    let [abandoned, foreign] =
        ["unfinished-x", "notes.txt"].map(|name| folder.path().join(FORMAT).join(name));
    [&abandoned, &foreign].iter().for_each(|path| fs::write(path, "").unwrap());
    for (path, hours) in
        [(&file_of(&cache, "a"), 9), (&file_of(&cache, "b"), 5), (&abandoned, 2), (&foreign, 99)]
    {
        age(path, hours);
    }
    assert!(is_hit(&cache, "a") && !is_hit(&cache, "c"));
    assert_eq!(["a", "b", "c"].map(|ptx| file_of(&cache, ptx).exists()), [true, false, true]);
    assert!(!abandoned.exists());
    cache.clear().unwrap();
    assert!(cache.usage().entries() == 0 && foreign.exists());
}

#[test]
fn miss_seldom_lists_the_cache_and_the_limit_still_holds() {
    let folder = tempfile::tempdir().unwrap();
    let cache = Cache::at(folder.path()).with_limit(40_000);
    // Only a sweep would delete this file.
    let abandoned = folder.path().join(FORMAT).join("unfinished-x");
    let mut sweeps = 0;
    for number in 0..1000 {
        assert!(!is_hit(&cache, &number.to_string()));
        if !abandoned.exists() {
            sweeps += 1;
            fs::write(&abandoned, "").unwrap();
            age(&abandoned, 2);
        }
        assert!(number % 50 != 0 || cache.usage().bytes() <= cache.limit());
    }
    assert!((2..40).contains(&sweeps), "{sweeps}");
    assert!(cache.usage().bytes() > cache.limit() * 3 / 4);
}

#[cfg(unix)]
#[test]
fn entries_are_private_and_one_that_others_can_write_is_not_trusted() {
    use std::os::unix::fs::PermissionsExt;

    let folder = tempfile::tempdir().unwrap();
    let cache = Cache::at(folder.path().join("new"));
    assert!(!is_hit(&cache, "one"));
    let path = file_of(&cache, "one");
    let modes =
        path.ancestors().take(3).map(|path| path.metadata().unwrap().permissions().mode() & 0o777);
    assert_eq!(Vec::from_iter(modes), [0o600, 0o700, 0o700]);
    fs::set_permissions(&path, fs::Permissions::from_mode(0o666)).unwrap();
    assert!(!is_hit(&cache, "one"));
}

#[test]
fn key_tells_where_a_list_ends() {
    let key = |one: &[&str], two: &[&str]| Key::new("").with_all(one).with_all(two).finish();
    assert_ne!(key(&["a", "b"], &[]), key(&["a"], &["b"]));
    assert_ne!(key(&["ab"], &[]), key(&["a", "b"], &[]));
}
