import threading
def spin(n):
    acc = 0
    for i in range(n):
        acc += i * i % 7
    return acc
def grow():
    return [bytes(1000) for _ in range(20000)]
def main():
    t = threading.Thread(target=spin, args=(600000,))
    t.start()
    spin(1200000)
    kept = grow()
    t.join()
main()
