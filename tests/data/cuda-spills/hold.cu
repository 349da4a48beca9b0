template <int N> __device__ void hold(float *p, int n) {
    __shared__ float tile[128];
    for (int b = 0; b < n; b += N) {
        float v[N];
#pragma unroll
        for (int i = 0; i < N; i++)
            v[i] = p[(b + i) * 1024 + threadIdx.x];
        tile[threadIdx.x % 128] = v[0];
        __syncthreads();
#pragma unroll
        for (int i = 0; i < N; i++)
            p[(b + i) * 1024 + (threadIdx.x ^ 1)] = v[i] * tile[i];
    }
}
extern "C" __global__ void __maxnreg__(32) limited(float *p, int n) { hold<32>(p, n); }
extern "C" __global__ void __maxnreg__(32) less_unrolled(float *p, int n) { hold<4>(p, n); }
extern "C" __global__ void __maxnreg__(255) raised(float *p, int n) { hold<32>(p, n); }
