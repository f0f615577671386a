//! Rules that only change modifiers: to a synonym, to a stronger ordering, or by dropping a hint.

use super::Rule;
use super::site::{Site, joined};

pub(super) const RULES: &[Rule] = &[
    ("dropped a qualifier that is the default", default_qualifier),
    ("addressed the block's shared memory through its cluster", bulk_copy_destination),
    ("used a stronger ordering", stronger_ordering),
    ("used the orderings from before sm_70", pre_volta_ordering),
    ("dropped a cache hint", cache_hint),
    ("dropped a cache policy", cache_policy),
    ("dropped an instruction that may do nothing", optional),
];

fn default_qualifier(site: &Site<'_>) -> Option<String> {
    let is_barrier = site.is("bar barrier mbarrier").is_some();
    site.respelled(|modifier| match modifier {
        "param::entry" | "param::func" => "param",
        "shared::cta" if site.is("fence").is_none() && !site.has("bulk") => "shared",
        "sp::ordered_metadata" => "sp",
        "gpu" if site.is("atom red").is_some() && !site.has("async") => "",
        "weak" if !site.has("async") => "",
        "cta" | "release" | "acquire"
            if is_barrier
                && (site.opcode == "barrier" || !site.has("cluster"))
                && !site.has("relaxed") =>
        {
            ""
        }
        other => other,
    })
}

/// A block's own shared addresses are valid in the cluster's window.
fn bulk_copy_destination(site: &Site<'_>) -> Option<String> {
    site.is("cp")?;
    site.modifiers.windows(2).find(|pair| pair == &["shared::cta", "global"])?;
    site.respelled(|modifier| if modifier == "shared::cta" { "shared::cluster" } else { modifier })
}

fn stronger_ordering(site: &Site<'_>) -> Option<String> {
    let waits = site.modifiers.iter().any(|modifier| modifier.ends_with("wait"));
    let arrives = site.modifiers.iter().any(|modifier| modifier.starts_with("arrive"));
    let is_plain_fence = site.opcode == "fence" && !site.has("proxy");
    let lacks_clusters = site.level.target.arch().number() < 90;
    site.respelled(|modifier| match modifier {
        "acquire" | "release" if is_plain_fence => "acq_rel",
        _ if is_plain_fence && modifier.starts_with("sync_restrict") => "",
        "relaxed" if waits => "acquire",
        "relaxed" if arrives => "release",
        "cluster" if lacks_clusters && site.is("ld st atom red fence").is_some() => "gpu",
        other => other,
    })
}

/// `membar` is a sequentially consistent fence, and `volatile` is relaxed at system scope.
fn pre_volta_ordering(site: &Site<'_>) -> Option<String> {
    if site.level.target.arch().number() >= 70 {
        return None;
    }
    let scope = ["cta", "sys"].into_iter().find(|scope| site.has(scope)).unwrap_or("gl");
    let fence = |needed: bool| if needed { format!("membar.{scope};") } else { String::new() };
    let is_atomic = site.is("atom red").is_some();
    if site.opcode == "fence" && !site.has("proxy") {
        return Some(fence(true));
    }
    site.is("ld st atom red")?;
    let access = site.respelled(|modifier| match modifier {
        "relaxed" | "acquire" | "release" | "acq_rel" => {
            if is_atomic {
                ""
            } else {
                "volatile"
            }
        }
        "cta" | "gpu" | "sys" if !is_atomic => "",
        other => other,
    })?;
    let both = site.has("acq_rel");
    Some(format!(
        "{}{access}{}",
        fence(both || site.has("release")),
        fence(both || site.has("acquire"))
    ))
}

fn cache_hint(site: &Site<'_>) -> Option<String> {
    site.is("ld st cp")?;
    site.respelled(|modifier| match modifier.split_once("::") {
        Some(("L1" | "L2", hint)) if hint != "cache_hint" => "",
        _ => modifier,
    })
}

fn cache_policy(site: &Site<'_>) -> Option<String> {
    if site.opcode == "createpolicy" {
        return Some(format!("mov.b64 {}, 0;", site.operands.first()?));
    }
    let (_policy, operands) = site.operands.split_last().filter(|_| site.has("L2::cache_hint"))?;
    let mnemonic =
        site.mnemonic(|modifier| if modifier == "L2::cache_hint" { "" } else { modifier });
    Some(format!("{mnemonic} {};", joined(operands)))
}

/// A sleep may be of no length, prefetches are hints, and a GPU without dependent launch has
/// always finished the kernel before.
fn optional(site: &Site<'_>) -> Option<String> {
    site.is("nanosleep prefetch applypriority discard griddepcontrol").map(|()| String::new())
}
