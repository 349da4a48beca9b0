import numpy as np, openvino as ov, openvino.opset13 as op
x = op.parameter([256, 384], np.float32)
w = op.constant(np.random.rand(384, 1536).astype(np.float32))
y = op.gelu(op.matmul(x, w, False, False, name="my_dense"), "erf", name="my_gelu")
request = ov.Core().compile_model(ov.Model([y], [x]), "CPU", {"INFERENCE_NUM_THREADS": 1, "PERF_COUNT": True}).create_infer_request()
data = np.ones((256, 384), np.float32)
for _ in range(100):
    request.infer([data], share_outputs=True)
print([(p.node_name, p.exec_type, p.real_time.microseconds) for p in request.profiling_info if p.real_time])
