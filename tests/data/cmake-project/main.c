#include <stdio.h>

enum { SIZE = 2048, ROUNDS = 100000 };

float dot(const float *a, const float *b, int n);

static float query[SIZE], row[SIZE];

int main(void)
{
    float best = 0;
    for (int round = 0; round < ROUNDS; round++) {
        query[round % SIZE] = row[round * 7 % SIZE] = round % 10;
        float score = dot(query, row, SIZE);
        best = score > best ? score : best;
    }
    printf("%g\n", best);
}
