// Turns a topology into the one that `freshet bench` runs. The steps stay as they are. Sources read the benchmark's
// topics, sinks reach nothing real, and both report timings. This file is bundled with the topology, and runs on its nodes.
import { randomBytes } from 'node:crypto';
/* eslint-disable no-restricted-imports -- As a topology does, this must use the node's own copy of the engine. */
import { defineSink, defineSource, mqtt } from 'freshet';
import { fromMqtt, type Message } from 'freshet/operators';
/* eslint-enable no-restricted-imports */
import type { Publisher, SourceContext, StepContext } from '../../api/context.js';
import type { SourceStep, Step, Topology } from '../../api/graph.js';
import type { Sink, Source } from '../../api/parts.js';
import { systemClock } from '../../platform/clock.js';
import { inputPrefix, splitDueTime, timingTopic } from './wire.js';

const REPORT_MS = 100;
const MAX_MESSAGE_BYTES = 2 ** 28;

const idleSource = defineSource('idle', { open() {} });
const discardingSink = defineSink('discard', { open: () => ({ write: () => Promise.resolve() }) });

export function instrument(topology: Topology, job: string): Topology {
  const replace = (step: Step): Step => {
    if (step.kind === 'sink') return { ...step, sink: timed(step.sink.standIn?.() ?? discardingSink) };
    if (step.kind !== 'source' || step.source.name === 'ticks') return step;
    return { ...step, source: step.source.fromMessage ? fed(step, job) : idleSource };
  };
  return { ...topology, name: job, steps: topology.steps.map(replace) };
}

/** Returns a function that pairs a time with the present, and reports the pairs until the step stops. */
function timingReporter(context: StepContext, publisher: Publisher): (time: number) => void {
  const topic = context.topicPrefix + timingTopic(context.topology, context.step, context.node);
  const pairs: number[] = [];
  const report = (): void => {
    if (pairs.length === 0) return;
    const payload = new Uint8Array(Float64Array.from(pairs.splice(0)).buffer);
    publisher.publish([{ topic, payload }]).catch(() => {});
  };
  const timer = setInterval(report, REPORT_MS);
  context.signal.addEventListener('abort', () => {
    clearInterval(timer);
    report();
  });
  return (time) => void pairs.push(time, systemClock.now());
}

function timed(sink: Sink<unknown>): Sink<unknown> {
  return {
    ...sink,
    async open(context) {
      const writer = await sink.open(context);
      const record = timingReporter(context, context.publisher);
      return {
        async write(batch, signal) {
          await writer.write(batch, signal);
          // The results of one input that leave together count once.
          batch.forEach(({ arrival }, i) => arrival !== batch[i - 1]?.arrival && record(arrival));
        },
        close: () => writer.close?.(),
      };
    },
  };
}

/** Reads with `fromMqtt`, so that intake costs what it does in a run, and logs what the step's own source would. */
function fed({ name, onEach, source }: SourceStep, job: string): Source<unknown> {
  return defineSource(source.name, {
    subscription: onEach ? undefined : { filters: [`${inputPrefix(job, name)}#`] },
    fromMessage: (message) => source.fromMessage!(message),
    open(context) {
      const prefix = inputPrefix(job, name, onEach && context.node);
      const record = timingReporter(context, openPublisher(context));
      function acceptLazily({ topic, payload: bytes, fields }: Message, receipt: unknown): Promise<void> {
        const { due, payload } = splitDueTime(bytes);
        const value = source.fromMessage!({ topic: topic.slice(prefix.length), payload }) as Message;
        // The copies of an MQTT source add their node's name.
        if (fields && source.subscription) value.fields = { ...value.fields, ...fields };
        record(due);
        return context.acceptLazily(value, receipt);
      }
      // The logged values are not the messages that came, so they cannot be compared with redeliveries.
      const overrides = { acceptLazily: { value: acceptLazily }, unconfirmed: { value: () => [] } };
      // An outside broker then keeps nothing, even if the benchmark is killed.
      const persistent = !!context.broker.embedded;
      return fromMqtt(`${prefix}#`, { persistent, maxBytes: MAX_MESSAGE_BYTES }).open(
        Object.create(context, overrides) as SourceContext<Message>,
      );
    },
  });
}

function openPublisher({ broker, signal }: StepContext): Publisher {
  const clientId = mqtt.clientIdOn(broker, `freshet${randomBytes(8).toString('hex')}`);
  // The source's own connection reports whatever is wrong with the broker.
  const publisher = new mqtt.Publisher(broker, { clientId, log() {}, onFatal() {} });
  signal.addEventListener('abort', () => void publisher.close());
  publisher.start();
  return publisher;
}
