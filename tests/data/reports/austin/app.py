import asyncio, threading, time, gc
def spin(n):
    s = 0
    for i in range(n):
        s += i * i
    return s
def grab():
    return [[i] for i in range(300000)]
async def task():
    spin(1000000)
    await asyncio.sleep(0.1)
async def both():
    await asyncio.gather(task(), task())
t = threading.Thread(target=spin, args=(1000000,))
t.start()
keep = grab()
asyncio.run(both())
t.join()
