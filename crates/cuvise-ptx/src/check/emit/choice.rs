//! The test of an address that comes from one of a few arguments, as that of `in ? in : out` does.

use super::Emitter;
use crate::check::Plan;
use crate::check::select::Test;

impl<'f, 'a> Emitter<'_, 'f, 'a> {
    /// Sets `%ck_bad` unless the access is within one of `bounds`. It leaves the address in `%ck_a64`.
    pub(super) fn choose(&mut self, test: &Test<'f, 'a>, bounds: &[usize]) {
        self.address(&test.members[0], test.lowest, "%ck_a64");
        self.put("setp.eq.u32 %ck_bad, 0, 0;");
        for word in bounds.iter().map(|position| Plan::BOUNDS + 2 * position) {
            self.load_word(64, "%ck_b64", word);
            self.load_word(64, "%ck_c64", word + 1);
            self.put("sub.s64 %ck_b64, %ck_a64, %ck_b64;");
            self.put("setp.ge.and.u64 %ck_bad, %ck_b64, %ck_c64, %ck_bad;");
        }
    }
}
