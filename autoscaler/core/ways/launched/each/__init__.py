"""`queue.each`: one template, and Jobs of their own for any number of queues."""
