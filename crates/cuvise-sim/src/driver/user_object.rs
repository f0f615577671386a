//! A program's own values, which graphs keep alive.

use std::sync::Arc;

use super::prelude::*;
use crate::state::work::UserObject;

impl Call<'_> {
    /// The references that the program holds.
    fn references(&mut self, object: CUuserObject) -> Status<&mut Vec<Arc<UserObject>>> {
        self.user_objects.get_mut(&object.id()).ok_or(INVALID_VALUE)
    }

    fn take_references(
        &mut self,
        object: CUuserObject,
        count: c_uint,
    ) -> Status<Vec<Arc<UserObject>>> {
        let held = self.references(object)?;
        let taken = held.split_off(held.len().checked_sub(count as usize).ok_or(INVALID_VALUE)?);
        if held.is_empty() {
            self.user_objects.remove(&object.id());
        }
        Ok(taken)
    }
}

/// Each reference takes memory here.
fn check_count(count: c_uint) -> Status<usize> {
    ensure((1..=1 << 20).contains(&count), INVALID_VALUE).map(|()| count as usize)
}

pub(super) fn register(table: &mut DriverApi) {
    serve!(table.cuUserObjectCreate, CURRENT, |call, out, value, destroy, count, _flags| {
        let count = check_count(count)?;
        let destroy = destroy.ok_or(INVALID_VALUE)?;
        let handle = call.handle();
        put(out, raw(handle))?;
        let object = Arc::new(UserObject { handle, value: value.expose_provenance(), destroy });
        call.user_objects.insert(handle, vec![object; count]);
        Ok(())
    });

    serve!(table.cuUserObjectRetain, object, |call, object, count| {
        let held = call.references(object)?;
        held.resize(held.len() + check_count(count)?, Arc::clone(&held[0]));
        Ok(())
    });

    serve!(table.cuUserObjectRelease, object, |call, object, count| {
        call.take_references(object, count).map(drop)
    });

    serve!(table.cuGraphRetainUserObject, graph, |call, graph, object, count, flags| {
        call.graph(graph)?;
        let references = if flags == CUuserObjectRetain_flags::CU_GRAPH_USER_OBJECT_MOVE.0 {
            call.take_references(object, count)?
        } else {
            vec![Arc::clone(&call.references(object)?[0]); check_count(count)?]
        };
        call.graph(graph).map(|graph| graph.objects.extend(references))
    });

    serve!(table.cuGraphReleaseUserObject, graph, |call, graph, object, count| {
        let held = call.graph(graph)?.objects.extract_if(.., |it| it.handle == object.id());
        ensure(held.take(count as usize).count() == count as usize, INVALID_VALUE)
    });
}
