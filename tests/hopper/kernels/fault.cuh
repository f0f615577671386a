// A mistake that the host chooses: one thread uses `value` at one place, in one round of its loop.
struct Fault {
    unsigned place, block, thread, round;
    int value;

    __device__ bool is_at(unsigned here, unsigned now = 0) const {
        return place == here && block == blockIdx.x && thread == threadIdx.x && round == now;
    }

    __device__ int unless(unsigned here, int right, unsigned now = 0) const {
        return is_at(here, now) ? value : right;
    }
};
