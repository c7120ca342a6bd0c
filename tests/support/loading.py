"""A stand-in node whose workers load a model."""

from tests.rigs import Node


class LoadingNode(Node):
    """Its pods run, and are Ready, for `loading` seconds before they ask for an item."""

    loading = 0.0

    async def _work(self, worker):
        work = worker.run

        async def load_and_work(behaviour):
            await work(behaviour if await worker.pause(self.loading) else None)

        worker.run = load_and_work
        await super()._work(worker)
