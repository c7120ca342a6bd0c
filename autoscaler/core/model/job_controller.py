"""The pace of Kubernetes' Job controller."""

# How long it gathers pod events before it acts on them.
BATCH_PERIOD = 1.0
# A pod event brings a sync, whose status write brings another. After that no batch is under way.
CALM_AFTER = 2.5 * BATCH_PERIOD
# With no new pod for this long, no sync is filling a size: a quota or a back-off stands in the way.
FILLED_WITHIN = 5.0
