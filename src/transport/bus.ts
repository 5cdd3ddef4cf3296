import type { LinkSpec } from './links.js';

/** Carries bytes between processes. It may lose, repeat, delay and reorder them: the layers above cope. */
export interface Bus {
  /** True while messages can be sent and the subscription is in force. */
  readonly connected: boolean;
  /** Never queues without bound: what cannot be sent now is dropped. */
  publish(topic: string, bytes: Uint8Array): void;
  /** The cluster file's links that a message on this topic crosses, where the bus knows them. */
  linksTo?(topic: string): readonly LinkSpec[];
  close(): Promise<void>;
}

export interface BusListener {
  /** The one topic that this process receives on. */
  topic: string;
  onMessage(bytes: Uint8Array): void;
  /** Called each time `connected` becomes true. */
  onConnect(): void;
}

export type OpenBus = (listener: BusListener) => Bus;
