# The first two spare each step about 50 ms. The last has the task queues serve tenants in turn.
system.enableActivityEagerExecution: [{value: true}]
history.transferProcessorMaxPollRPS: [{value: 1000}]
matching.enableFairness: [{value: true}]
# With these, deleting a history takes seconds and not a minute.
history.transferProcessorUpdateAckInterval: [{value: 1s}]
history.visibilityProcessorUpdateAckInterval: [{value: 1s}]
