// What a replay's steps may reach. Only the sinks and effects that the user has asked for get the real stores.
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { join } from 'node:path';
import { resultJson } from '../../formats/result-json.js';
import { FreshetError, messageOf } from '../../platform/errors.js';
import type { Choices, Scope } from '../../tools/replay/scope.js';
import { sealKeyIn } from '../../stores/keys.js';
import type { BrokerSettings, Delivery, Publisher, StepContext } from '../../api/context.js';
import type { SinkStep, Step } from '../../api/graph.js';
import { defineSink, type Sink } from '../../api/parts.js';
import { dataDirFor, prefixFor } from '../../api/simulated.js';
import { MqttPublisher } from '../../transport/mqtt/publisher.js';
import { randomClientId } from '../../transport/mqtt/settings.js';
import type { BrokerFlags } from '../broker-flags.js';
import { targetFrom } from '../../tools/feed/target.js';
import { findRun } from '../../server/run-record.js';
import type { ReplayReport } from './report.js';

function jsonOf(value: unknown): string {
  try {
    return resultJson(value, undefined);
  } catch (error) {
    // The sink itself may well take it.
    return JSON.stringify(messageOf(error));
  }
}

export class Outside {
  readonly publisher: Publisher;
  private readonly broker: BrokerSettings;
  private readonly sealKey: Uint8Array;
  private connection: MqttPublisher | undefined;
  private readonly closing: Promise<unknown>[] = [];

  constructor(
    private readonly scope: Scope,
    private readonly flags: Choices & BrokerFlags,
    private readonly scratch: string,
    private readonly report: ReplayReport,
    private readonly stop: AbortController,
  ) {
    const needsBroker = scope.topology.steps.some(
      (step) =>
        step.kind === 'sink' && this.isReal(step) && step.sink.publication && !step.sink.publication.broker,
    );
    const isKnown = flags.broker !== undefined || findRun(flags.dataDir);
    this.broker = needsBroker || isKnown ? targetFrom(flags).broker : { urls: [] };
    this.sealKey = this.readSealKey();
    const isConnected = (): boolean => this.connection?.connected ?? false;
    this.publisher = {
      publish: (messages, signal) => this.connect().publish(messages, signal),
      get connected() {
        return isConnected();
      },
    };
  }

  contextOf(step: Step): Omit<StepContext, 'signal'> {
    const { topology, simulated, logs } = this.scope;
    const copyOn = step.onEach && logs.find(({ node }) => node)?.node;
    return {
      topology: topology.name,
      step: step.name,
      instance: 0,
      node: copyOn ?? 'replay',
      onEach: !!step.onEach,
      simulated,
      replaying: true,
      topicPrefix: prefixFor(simulated),
      storeDir: join(this.isReal(step) ? dataDirFor(this.flags.dataDir, simulated) : this.scratch, 'stores'),
      broker: this.broker,
      sealKey: this.sealKey,
      warn: (message) => this.report.warn(`${step.name}: ${message}`),
    };
  }

  /** A sink that prints each result, once the real one has it if that was asked for. */
  sinkOf(step: SinkStep): Sink<unknown> {
    const print = (batch: readonly Delivery<unknown>[]): Promise<void> => this.print(step.name, batch);
    if (!this.isReal(step))
      return defineSink('print', { open: () => ({ write: print }), timeoutMs: Infinity });
    return {
      ...step.sink,
      open: async (context) => {
        const writer = await step.sink.open(context);
        const close = async (): Promise<void> => writer.close?.();
        return {
          write: async (batch, signal) => {
            // A slow reader of the output must not hold up a write that has begun.
            await this.drained();
            const outcome = await writer.write(batch, signal);
            void print(batch);
            return outcome;
          },
          close: () => {
            const closed = close();
            this.closing.push(closed);
            return closed;
          },
        };
      },
    };
  }

  /** Resolves when the sinks, which have been told to close, have done so. */
  async close(): Promise<void> {
    await Promise.allSettled([...this.closing, this.connection?.close()]);
  }

  private isReal(step: Step): boolean {
    return step.kind === 'operator' ? !!step.operator.effects : this.flags.sinks.includes(step.name);
  }

  private print(sink: string, batch: readonly Delivery<unknown>[]): Promise<void> {
    const lines = batch.map(
      ({ id, value }) => `{"sink":"${sink}","id":${JSON.stringify(id)},"value":${jsonOf(value)}}\n`,
    );
    process.stdout.write(lines.join(''));
    this.report.results(sink, batch.length);
    return this.drained();
  }

  private async drained(): Promise<void> {
    // A closed output stops the replay by itself.
    if (process.stdout.writableNeedDrain) await once(process.stdout, 'drain').catch(() => {});
  }

  private connect(): MqttPublisher {
    if (this.connection) return this.connection;
    if (this.broker.urls.length === 0) {
      this.stop.abort(
        new FreshetError('a sink publishes, and nothing is running: start a run, or give --broker URL'),
      );
      this.stop.signal.throwIfAborted();
    }
    this.connection = new MqttPublisher(this.broker, {
      clientId: randomClientId(this.broker),
      log: (level, message) => level === 'info' || this.report.warn(message),
      onFatal: (message) => this.stop.abort(new FreshetError(message)),
    });
    this.connection.start();
    return this.connection;
  }

  private readSealKey(): Uint8Array {
    try {
      return sealKeyIn(this.flags.dataDir, { create: false });
    } catch (error) {
      if (this.scope.topology.steps.some((step) => this.isReal(step)))
        this.report.warn(`${messageOf(error)}, so nothing that this replay seals can be opened`);
      return randomBytes(32);
    }
  }
}
