import type { BusListener, OpenBus } from '../../src/transport/bus.js';
import type { Dice } from './dice.js';
import type { Process } from './process.js';
import type { Scheduler } from './scheduler.js';

/** The chance of each fault, for each message. */
export interface LossModel {
  loss: number;
  repeat: number;
  /** The message is held up, so later ones overtake it. */
  delay: number;
}

export const NO_LOSS: LossModel = { loss: 0, repeat: 0, delay: 0 };

const HOP_MS = 1;

/** `silent` loses both directions, `deaf` inbound and `mute` outbound, all unnoticed. The client notices `dropped`. */
export type Outage = 'silent' | 'deaf' | 'mute' | 'dropped';

interface Client {
  process: Process;
  listener: BusListener;
}

/** A broker, and each process's connection to it. */
export class Network {
  weather = NO_LOSS;
  /** By name: how much longer than usual a process's messages take to reach the broker. */
  readonly lags = new Map<string, number>();
  private readonly outages = new Map<string, Outage>();
  private readonly subscribers = new Map<string, Set<Client>>();

  constructor(
    private readonly scheduler: Scheduler,
    private readonly dice: Dice,
  ) {}

  isConnected({ name }: Process): boolean {
    return this.outages.get(name) !== 'dropped';
  }

  /** Cuts off the processes of this name, present and future. */
  cut(name: string, outage: Outage, ms: number): void {
    if (this.outages.has(name)) return;
    this.outages.set(name, outage);
    this.scheduler.after(ms, () => {
      this.outages.delete(name);
      if (outage !== 'dropped') return;
      const clients = [...this.subscribers.values()].flatMap((ofTopic) => [...ofTopic]);
      for (const client of clients) if (client.process.name === name) this.connect(client);
    });
  }

  busFor(process: Process): OpenBus {
    return (listener) => {
      const client = { process, listener };
      const clients = this.subscribers.get(listener.topic) ?? new Set();
      this.subscribers.set(listener.topic, clients.add(client));
      process.onExit(() => clients.delete(client));
      this.connect(client);
      const isConnected = (): boolean => this.isConnected(process);
      return {
        get connected() {
          return isConnected();
        },
        publish: (topic, bytes) => process.mayAct() && this.publish(process, topic, bytes),
        close: () => process.sleep(HOP_MS).then(() => void clients.delete(client)),
      };
    };
  }

  private connect({ process, listener }: Client): void {
    process.after(HOP_MS, () => this.isConnected(process) && listener.onConnect());
  }

  private publish(from: Process, topic: string, bytes: Uint8Array): void {
    const { dice, weather, outages } = this;
    if ((outages.get(from.name) ?? 'deaf') !== 'deaf' || dice.chance(weather.loss)) return;
    const lagMs = this.lags.get(from.name) ?? 0;
    do {
      const heldUpMs = dice.chance(weather.delay) ? dice.between(0, dice.pick([5, 50, 300, 3_000])) : 0;
      for (const { process, listener } of this.subscribers.get(topic) ?? []) {
        process.after(HOP_MS + lagMs + heldUpMs, () => {
          if ((outages.get(process.name) ?? 'mute') === 'mute') listener.onMessage(bytes);
        });
      }
    } while (dice.chance(weather.repeat));
  }
}
