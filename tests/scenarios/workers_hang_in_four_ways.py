"""An async actor awaits for ever, an actor calls itself, one keeps the GIL, one's child hangs."""

import asyncio
import ctypes
import multiprocessing
import os
import time

import ray
from ray import tune


@ray.remote(num_cpus=0)
class Gateway:
    async def await_licence(self):
        await asyncio.Event().wait()

    async def run(self, hangs):
        if hangs:
            await self.await_licence()


@ray.remote(num_cpus=0)
class Planner:
    def run(self, hangs):
        if hangs:
            self.ask_myself()

    def ask_myself(self):
        ray.get(ray.get_runtime_context().current_actor.run.remote(False))


@ray.remote(num_cpus=0)
class Parser:
    def run(self, hangs):
        if hangs:
            self.match_header()

    def match_header(self):
        while True:
            ctypes.PyDLL(None).sleep(1000)


def read_frames():
    os.read(os.pipe()[0], 1)


@ray.remote(num_cpus=0)
class Decoder:
    def run(self, hangs):
        if hangs:
            child = multiprocessing.get_context("fork").Process(target=read_frames)
            child.start()
            child.join()


def train(config):
    worker = {"async": Gateway, "cycle": Planner, "gil": Parser, "child": Decoder}[
        config["way"]
    ].remote()
    for epoch in range(8):
        ray.get(worker.run.remote(epoch == 6))
        time.sleep(0.3)
        tune.report({"loss": 0})


ray.init(num_cpus=4, include_dashboard=False)
tune.run(train, config={"way": tune.grid_search(["async", "cycle", "gil", "child"])}, verbose=0)
