//! Rules that only change modifiers: to a synonym, to a stronger ordering, or by dropping a hint.

use super::site::{Rule, Site};
use crate::syntax::{Space, joined};
use crate::typed::Opcode::*;
use crate::typed::{Cache, Flag, Operand, Order, Qualifier, Scope, StateSpace, Suffix};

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
    let is_bulk = matches!(
        site.opcode,
        CpAsyncBulk | CpAsyncBulkTensor | CpReduceAsyncBulk | CpReduceAsyncBulkTensor | StBulk
    );
    let has_default_order = match site.opcode {
        Bar | Barrier | BarrierCluster => !site.has(Order::Relaxed),
        MbarrierArrive | MbarrierArriveDrop | MbarrierTestWait | MbarrierTryWait => {
            !site.has(Order::Relaxed) && !site.has(Scope::Cluster)
        }
        _ => false,
    };
    site.respelled(|suffix| match suffix {
        Suffix::Space(space) if is_default_parameter_space(site, space) => {
            Some(StateSpace::Param.into())
        }
        Suffix::Space(StateSpace::SharedCta) if site.opcode != Fence && !is_bulk => {
            Some(StateSpace::Shared.into())
        }
        Suffix::Qualified(Qualifier::Sp, "ordered_metadata") => Some(Flag::Sp.into()),
        Suffix::Scope(Scope::Gpu) if matches!(site.opcode, Atom | Red) => None,
        Suffix::Order(Order::Weak) if matches!(site.opcode, Ld | St) => None,
        Suffix::Scope(Scope::Cta) | Suffix::Order(Order::Release | Order::Acquire)
            if has_default_order =>
        {
            None
        }
        other => Some(other),
    })
}

/// Whether plain `.param` would mean `space` here. A parameter's name says whose it is. Through a
/// register, a kernel loads its own parameters, and a device function its own.
fn is_default_parameter_space(site: &Site<'_>, space: StateSpace) -> bool {
    let is_entry = match space {
        StateSpace::ParamEntry => true,
        StateSpace::ParamFunc => false,
        _ => return false,
    };
    match (site.opcode, site.operands) {
        (Cvta | Isspacep, _) => is_entry,
        (St, _) => !is_entry,
        (Ld, [_, Operand::Address(address), ..]) => {
            let is_named = address.base.is_some_and(|base| base.space() == Some(Space::Param));
            is_entry == site.place.is_in_kernel || is_named && !is_entry
        }
        _ => false,
    }
}

/// A block's own shared addresses are valid in the cluster's window.
fn bulk_copy_destination(site: &Site<'_>) -> Option<String> {
    let is_copy = matches!(site.opcode, CpAsyncBulk | CpAsyncBulkTensor);
    let is_to_block =
        site.mnemonic.all::<StateSpace>().eq([StateSpace::SharedCta, StateSpace::Global]);
    // Only a copy to the block itself may leave bytes out.
    if !is_copy || !is_to_block || site.has(Flag::IgnoreOob) {
        return None;
    }
    let mnemonic = site.mnemonic.replace(StateSpace::SharedCta, StateSpace::SharedCluster);
    Some(format!("{mnemonic} {};", joined(site.operands)))
}

fn stronger_ordering(site: &Site<'_>) -> Option<String> {
    let waits = matches!(site.opcode, MbarrierTestWait | MbarrierTryWait);
    let arrives = matches!(site.opcode, MbarrierArrive | MbarrierArriveDrop)
        || site.opcode == BarrierCluster && site.has(Flag::Arrive);
    let is_plain_fence = is_plain_fence(site);
    let widens_scope = site.is_before(90) && matches!(site.opcode, Ld | St | Atom | Red | Fence);
    site.respelled(|suffix| match suffix {
        Suffix::Order(Order::Acquire | Order::Release) if is_plain_fence => {
            Some(Order::AcqRel.into())
        }
        Suffix::Qualified(Qualifier::SyncRestrict, _) if is_plain_fence => None,
        Suffix::Order(Order::Relaxed) if waits => Some(Order::Acquire.into()),
        Suffix::Order(Order::Relaxed) if arrives => Some(Order::Release.into()),
        Suffix::Scope(Scope::Cluster) if widens_scope => Some(Scope::Gpu.into()),
        other => Some(other),
    })
}

/// Whether it is a fence for ordinary accesses, perhaps only for some of them.
fn is_plain_fence(site: &Site<'_>) -> bool {
    use Suffix::{Order, Qualified, Scope};
    let is_plain = |it| matches!(it, Order(_) | Scope(_) | Qualified(Qualifier::SyncRestrict, _));
    site.opcode == Fence && site.only(is_plain).is_some()
}

/// `membar` is a sequentially consistent fence, and `volatile` is relaxed at system scope.
fn pre_volta_ordering(site: &Site<'_>) -> Option<String> {
    if !site.is_before(70) || site.has(Flag::Mmio) || site.has(Cache::L2CacheHint) {
        return None;
    }
    let scope = match site.mnemonic.get() {
        Some(scope @ (Scope::Cta | Scope::Sys)) => scope,
        _ => Scope::Gl,
    };
    let fence = format!("membar.{scope};");
    let is_atomic = match site.opcode {
        Fence if is_plain_fence(site) => return Some(fence),
        Atom | Red => true,
        Ld | St => false,
        _ => return None,
    };
    let access = site.respelled(|suffix| match suffix {
        Suffix::Order(Order::Weak | Order::Volatile) => Some(suffix),
        Suffix::Order(_) => (!is_atomic).then_some(Order::Volatile.into()),
        Suffix::Scope(_) | Suffix::Cache(_) if !is_atomic => None,
        other => Some(other),
    })?;
    let fence_if = |order| if site.has(order) || site.has(Order::AcqRel) { &fence[..] } else { "" };
    Some(format!("{}{access}{}", fence_if(Order::Release), fence_if(Order::Acquire)))
}

fn cache_hint(site: &Site<'_>) -> Option<String> {
    use Cache::{Ca, Cg, Cs, Cv, L2CacheHint, Lu, Wb, Wt};
    if !matches!(site.opcode, Ld | St | CpAsync) {
        return None;
    }
    site.respelled(|suffix| match suffix {
        Suffix::Cache(Ca | Cg | Cs | Cv | Lu | Wb | Wt | L2CacheHint) => Some(suffix),
        Suffix::Cache(_) => None,
        other => Some(other),
    })
}

fn cache_policy(site: &Site<'_>) -> Option<String> {
    if site.opcode == Createpolicy {
        return Some(format!("mov.b64 {}, 0;", site.operands.first()?));
    }
    let (_policy, operands) =
        site.operands.split_last().filter(|_| site.has(Cache::L2CacheHint))?;
    let is_last = matches!(site.opcode, Ld | St | Atom | Red | CpAsync);
    is_last.then(|| format!("{} {};", site.mnemonic.without(Cache::L2CacheHint), joined(operands)))
}

/// A sleep may be of no length, prefetches are hints, and a GPU without dependent launch has
/// always finished the kernel before.
fn optional(site: &Site<'_>) -> Option<String> {
    matches!(site.opcode, Nanosleep | Prefetch | Applypriority | Discard | Griddepcontrol)
        .then(String::new)
}
