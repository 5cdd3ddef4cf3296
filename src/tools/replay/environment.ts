// Connects a replay to the outside world. Only the sinks and effects that the user has asked for get the real
// stores and broker. The other steps write to a scratch folder.
import { randomBytes } from 'node:crypto';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { FreshetError, messageOf } from '../../platform/errors.js';
import { type Outcome, replay, type ReplayOptions } from './replay.js';
import type { Scope } from './scope.js';
import { sealKeyIn } from '../../stores/keys.js';
import type { BrokerSettings, Delivery, Publisher, StepContext } from '../../api/context.js';
import type { SinkStep, Step } from '../../api/graph.js';
import { defineSink, type Sink } from '../../api/parts.js';
import { dataDirFor, prefixFor } from '../../api/simulated.js';
import { MqttPublisher } from '../../transport/mqtt/publisher.js';
import { type BrokerDescription, randomClientId } from '../../transport/mqtt/settings.js';
import { findTarget } from '../feed/target.js';
import { findRun } from '../../server/run-record.js';

export interface ReplayConfig extends Pick<ReplayOptions, 'from' | 'to' | 'warmFrom'> {
  dataDir: string;
  /** The sinks to write to. */
  sinks: readonly string[];
  broker: Partial<BrokerDescription>;
}

export interface ReplayListener extends Pick<ReplayOptions, 'warn' | 'onRejected' | 'onGap' | 'onProgress'> {
  onResults(sink: string, batch: readonly Delivery<unknown>[]): void;
  onFinished(outcome: Outcome): void;
  /** Sinks wait for the promise that this returns, if any. */
  drained(): Promise<void> | undefined;
}

export async function runReplay(
  scope: Scope,
  config: ReplayConfig,
  listener: ReplayListener,
  stop: AbortController,
): Promise<void> {
  const { from, to, warmFrom } = config;
  const scratch = mkdtempSync(join(tmpdir(), 'freshet-replay-'));
  process.once('exit', () => rmSync(scratch, { recursive: true, force: true }));
  const environment = new ReplayEnvironment(scope, config, scratch, listener, stop);
  try {
    const outcome = await replay(scope, {
      from,
      to,
      warmFrom,
      scratch,
      signal: stop.signal,
      publisher: environment.publisher,
      contextOf: (step) => environment.contextOf(step),
      sinkOf: (step) => environment.sinkOf(step),
      warn: (message) => listener.warn(message),
      onRejected: (step, reason, tuple) => listener.onRejected(step, reason, tuple),
      onGap: (source, gap) => listener.onGap(source, gap),
      onProgress: (progress) => listener.onProgress(progress),
    });
    listener.onFinished(outcome);
  } catch (error) {
    if ((error as Error | undefined)?.name !== 'AbortError') throw error;
    throw new FreshetError('the replay was stopped before its end');
  } finally {
    await environment.close();
  }
}

class ReplayEnvironment {
  readonly publisher: Publisher;
  private readonly broker: BrokerSettings;
  private readonly sealKey: Uint8Array;
  private connection: MqttPublisher | undefined;
  private readonly closing: Promise<unknown>[] = [];

  constructor(
    private readonly scope: Scope,
    private readonly config: ReplayConfig,
    private readonly scratch: string,
    private readonly listener: ReplayListener,
    private readonly stop: AbortController,
  ) {
    const needsBroker = scope.topology.steps.some(
      (step) =>
        step.kind === 'sink' && this.isReal(step) && step.sink.publication && !step.sink.publication.broker,
    );
    const isKnown = config.broker.url !== undefined || findRun(config.dataDir);
    this.broker = needsBroker || isKnown ? findTarget(config.dataDir, config.broker).broker : { urls: [] };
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
      storeDir: join(this.isReal(step) ? dataDirFor(this.config.dataDir, simulated) : this.scratch, 'stores'),
      broker: this.broker,
      sealKey: this.sealKey,
      warn: (message) => this.listener.warn(`${step.name}: ${message}`),
    };
  }

  /** A sink that hands each batch to the listener, after writing it to the real sink if that was asked for. */
  sinkOf(step: SinkStep): Sink<unknown> {
    const { listener } = this;
    if (!this.isReal(step)) {
      const write = async (batch: readonly Delivery<unknown>[]): Promise<void> => {
        listener.onResults(step.name, batch);
        await listener.drained();
      };
      return defineSink('print', { open: () => ({ write }), timeoutMs: Infinity });
    }
    return {
      ...step.sink,
      open: async (context) => {
        const writer = await step.sink.open(context);
        const close = async (): Promise<void> => writer.close?.();
        return {
          write: async (batch, signal) => {
            // Waits before the write, so that a slow listener never delays the answer to a finished write.
            await listener.drained();
            const outcome = await writer.write(batch, signal);
            listener.onResults(step.name, batch);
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
    return step.kind === 'operator' ? !!step.operator.effects : this.config.sinks.includes(step.name);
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
      log: (level, message) => level === 'info' || this.listener.warn(message),
      onFatal: (message) => this.stop.abort(new FreshetError(message)),
    });
    this.connection.start();
    return this.connection;
  }

  private readSealKey(): Uint8Array {
    try {
      return sealKeyIn(this.config.dataDir, { create: false });
    } catch (error) {
      if (this.scope.topology.steps.some((step) => this.isReal(step)))
        this.listener.warn(`${messageOf(error)}, so nothing that this replay seals can be opened`);
      return randomBytes(32);
    }
  }
}
