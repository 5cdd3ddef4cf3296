import { Dice } from '../../../simulation/world/dice.js';
import { Disk } from '../../../simulation/world/disk.js';
import { Network } from '../../../simulation/world/network.js';
import { Process } from '../../../simulation/world/process.js';
import { Scheduler } from '../../../simulation/world/scheduler.js';
import { Endpoint } from '../../../src/transport/endpoint.js';

export const KEY = Buffer.alloc(32, 7);

/** A virtual clock, a disk and a network, for testing one part of the core. */
export function simulated(seed = 1) {
  const scheduler = new Scheduler();
  const dice = new Dice(seed);
  const process = new Process('test', scheduler);
  const network = new Network(scheduler, dice.fork());
  const endpoint = (address) => {
    const own = new Process(address, scheduler);
    return new Endpoint(
      { address, incarnation: address.padEnd(8, '0') },
      KEY,
      own.clock,
      network.busFor(own),
    );
  };
  return { scheduler, dice, process, clock: process.clock, network, endpoint, disk: new Disk(dice.fork()) };
}

/** Blobs whose calls take no time. */
export function memoryBlobs(files = new Map()) {
  return {
    files,
    put: async (name, bytes) => void files.set(name, bytes),
    putIfAbsent: async (name, bytes) => !files.has(name) && !!files.set(name, bytes),
    get: async (name) => files.get(name),
    list: async (prefix) => [...files.keys()].filter((name) => name.startsWith(prefix)).sort(),
    delete: async (name) => void files.delete(name),
  };
}
