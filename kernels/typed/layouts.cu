// One kernel for each kind of parameter that a launcher types.
namespace physics {
enum class Phase : unsigned char { Solid, Gas = 200 };
struct alignas(32) Body { char type; double mass; float at[3]; Phase phase; bool fixed; float4 speed; };
template <class T, int n> struct Batch { T items[n]; };
}
using physics::Body;

enum Turn { LEFT = -1, RIGHT = 1 };
typedef struct { int width; int height; } Size;
struct Counted { int count; char mark; __device__ Counted() {} };
class Tally : public Counted {
    struct Hidden { short self; };
    char tail;
    Hidden hidden;
public:
    __device__ int sum() const { return count + mark + tail + hidden.self; }
};
#pragma pack(push, 1)
struct Packed { char tag; int value; };
#pragma pack(pop)

struct Rows { const float* data; short stride; };
struct alignas(16) Job { char scale; Rows from; float* to; };
struct Node { Node* next; int value; };
#define EIGHT(x) x##0, x##1, x##2, x##3, x##4, x##5, x##6, x##7
struct Wide { short EIGHT(a); const int* from; short EIGHT(b), EIGHT(c), EIGHT(d), e; int* to; };

extern "C" __global__ void trace(const float (*matrix)[4], float* sum) {
    *sum = matrix[0][0] + matrix[1][1];
}

extern "C" __global__ void area(Size size, Turn turn, const int& stream, int* type, int) {
    *type = turn * (100 * size.width + size.height) + stream;
}

__global__ void heat(physics::Batch<Body, 2>* __restrict__ batch, physics::Phase phase) {
    Body& body = batch->items[1];
    body.mass += body.type + body.at[2] + body.speed.w + body.fixed;
    body.phase = phase;
}

extern "C" __global__ void add_up(Tally tally, const Packed* packed, const Node* node, int* sum) {
    *sum = tally.sum() + packed[1].value + node[1].value;
}

extern "C" __global__ void scale_row(Job job) {
    *job.to = job.scale * job.from.data[job.from.stride];
}

extern "C" __global__ void widely(Wide wide) {
    *wide.to = *wide.from + wide.a7 + wide.b0 + wide.e;
}

template <class... T> __global__ void set_each(T*... outputs) {
    int unused[] = {(*outputs = 1, 0)...};
    (void)unused;
}
template __global__ void set_each(int*, float*);

namespace inner {
extern "C" __global__ void nested(unsigned* one) { *one = 1; }
}
