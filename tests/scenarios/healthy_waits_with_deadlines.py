"""One long step each: a slow answer, the same through a pool, many calls, and paced batches."""

import socket
import socketserver
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import ray
from ray import tune

SECONDS = 12


class Service(socketserver.StreamRequestHandler):
    def handle(self):
        time.sleep(float(self.rfile.readline()))
        self.wfile.write(b"done")


def call(address, seconds=SECONDS):
    with socket.create_connection(address, timeout=60) as connection:
        connection.sendall(b"%f\n" % seconds)
        return connection.recv(4)


def call_in_a_pool(address):
    with ThreadPoolExecutor(1) as pool:
        pool.submit(call, address).result()


def many_calls(address):
    until = time.monotonic() + SECONDS
    while time.monotonic() < until:
        call(address, 0.2)


def paced_batches(address):
    for _ in range(SECONDS * 5):
        time.sleep(0.2)


WAYS = {way.__name__: way for way in (call, call_in_a_pool, many_calls, paced_batches)}


def train(config):
    for epoch in range(6):
        time.sleep(0.2)
        if epoch == 4:
            WAYS[config["way"]](tuple(config["address"]))
        tune.report({"loss": 0})


server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Service)
threading.Thread(target=server.serve_forever, daemon=True).start()
ray.init(num_cpus=4, include_dashboard=False)
config = {"way": tune.grid_search(list(WAYS)), "address": server.server_address}
tune.run(train, config=config, verbose=0)
