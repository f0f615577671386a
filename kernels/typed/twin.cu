// It has the same `Size` as layouts.cu, as if by a shared header, and another `Node`.
typedef struct { int width; int height; } Size;
struct Node { float weight; };

extern "C" __global__ void measure(Size* size, Node node) {
    *size = {3, (int)node.weight};
}
