import numpy as np
from numba import njit
@njit
def dist(X, D):
    n, m = X.shape
    for i in range(n):
        for j in range(n):
            d = 0.0
            for k in range(m):
                t = X[i, k] - X[j, k]
                d += t * t
            D[i, j] = np.sqrt(d)
X = np.random.rand(800, 128); D = np.empty((800, 800))
for _ in range(10):
    dist(X, D)
