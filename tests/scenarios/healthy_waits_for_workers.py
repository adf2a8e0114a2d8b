"""In one long step each, a trial waits in another way for workers that are getting on."""

import asyncio
import time

import ray
from ray import tune
from ray.util.queue import Queue

SECONDS = 16


def work(seconds=SECONDS):
    until = time.monotonic() + seconds
    while time.monotonic() < until:
        sum(range(500_000))
        time.sleep(0.04)


@ray.remote(num_cpus=0, max_concurrency=2)
class Helper:
    is_done = False

    def run(self, queue=None):
        work()
        self.is_done = True
        if queue is not None:
            queue.put("done")

    def nap(self):
        time.sleep(0.4)

    def has_finished(self):
        return self.is_done


@ray.remote(num_cpus=0)
class Frontend:
    async def ask(self, helper):
        await asyncio.gather(helper.run.remote())


def for_a_future(helper):
    helper.run.remote().future().result()


def by_polling(helper):
    helper.run.remote()
    while not ray.get(helper.has_finished.remote()):
        time.sleep(0.5)


def through_a_queue(helper):
    queue = Queue(actor_options={"num_cpus": 0})
    helper.run.remote(queue)
    queue.get()


def through_an_async_actor(helper):
    frontend = Frontend.remote()
    ray.get(frontend.ask.remote(helper))


def call_by_call(helper):
    until = time.monotonic() + SECONDS
    while time.monotonic() < until:
        ray.get(helper.nap.remote())


def for_the_sum_of_many_short_tasks(_):
    step = ray.remote(num_cpus=0)(lambda before: time.sleep(0.2))
    latest = None
    for _ in range(SECONDS * 5):
        latest = step.remote(latest)
    ray.get(latest)


def for_the_drivers_actor(_):
    ray.get(ray.get_actor("evaluator").run.remote())


WAYS = (
    for_a_future,
    by_polling,
    through_a_queue,
    through_an_async_actor,
    call_by_call,
    for_the_sum_of_many_short_tasks,
    for_the_drivers_actor,
)


def train(config):
    helper = Helper.remote()
    ray.get(helper.nap.remote())
    for epoch in range(6):
        time.sleep(0.2)
        if epoch == 4:
            WAYS[config["way"]](helper)
        tune.report({"loss": 0})


ray.init(num_cpus=3, include_dashboard=False)
evaluator = Helper.options(name="evaluator").remote()
tune.run(train, config={"way": tune.grid_search(list(range(len(WAYS))))}, verbose=0)
