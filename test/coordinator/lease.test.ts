// Servers that share a store, on virtual time. Their wall clocks are hours apart.
import { expect, it } from 'vitest';
import { Process } from '../../simulation/world/process.js';
import { Lease, LEASE_MS } from '../../src/coordinator/lease.js';
import { guardedBus, guardedStore } from '../../src/coordinator/lease-guards.js';
import { isSoleOwner } from '../../src/protocol/sole-owner.js';
import { memoryBlobs, simulated } from '../support/in-process/simulated.js';

function site(seed = 1) {
  const { scheduler, dice, endpoint } = simulated(seed);
  const store = { ...memoryBlobs(), isDown: false, losesAnswers: 0, maxDelayMs: 20 };
  const servers = [];
  function start(owner, ended = []) {
    const process = new Process(owner, scheduler, dice.integer(-5, 5) * 3_600_000);
    const { clock } = process;
    const server = { process, isCutOff: false, hasLed: false };
    const remote =
      (method) =>
      async (...args) => {
        await process.sleep(dice.integer(1, store.maxDelayMs));
        if (store.isDown || server.isCutOff) throw new Error('the store is down');
        const result = await store[method](...args);
        await process.sleep(dice.integer(1, store.maxDelayMs));
        if (dice.chance(store.losesAnswers)) throw new Error('the answer was lost');
        return result;
      };
    const blobs = Object.fromEntries(
      ['putIfAbsent', 'get', 'list', 'delete'].map((name) => [name, remote(name)]),
    );
    server.lease = new Lease({ blobs, clock, owner, ended, describe: () => owner });
    void server.lease
      .acquire(new AbortController().signal, (found) => (server.sees = found?.holder))
      .then(() => (server.hasLed = true));
    servers.push(server);
    return server;
  }
  const holders = () => servers.filter(({ process, lease }) => process.alive && lease.isHeld);
  const pass = (ms) =>
    scheduler.run(ms, () => {
      if (holders().length > 1)
        throw new Error(`two servers hold the lease at ${scheduler.now}, seed ${seed}`);
      return false;
    });
  async function pair() {
    const leader = start('a');
    await pass(500);
    const standby = start('b');
    await pass(20_000);
    expect([leader.lease.isHeld, standby.hasLed, standby.sees]).toEqual([true, false, 'a']);
    return [leader, standby];
  }
  return { store, start, pass, pair, holders, servers, dice, endpoint };
}

it('passes to the standby once a killed leader has been silent for the whole lease', async () => {
  const { pair, pass, store } = site();
  const [leader, standby] = await pair();
  leader.process.kill();
  await pass(LEASE_MS + 1_500);
  expect(standby.lease).toMatchObject({ isHeld: true, group: leader.lease.group });
  expect(standby.lease.term).toBeGreaterThan(leader.lease.term);
  expect(store.files.size).toBeLessThanOrEqual(4);
});

it('passes at once on a release, and to a server that knows the holder has ended', async () => {
  const { pair, pass, start } = site();
  const [leader, standby] = await pair();
  void leader.lease.release();
  await pass(800);
  expect(standby.lease.isHeld).toBe(true);
  standby.process.kill();
  const restarted = start('b again', ['b']);
  await pass(200);
  expect(restarted.lease.isHeld).toBe(true);
});

it('stays with its holder through an outage of the store', async () => {
  const { pair, pass, store } = site();
  const [leader, standby] = await pair();
  store.isDown = true;
  await pass(60_000);
  expect(leader.lease).toMatchObject({ isHeld: false, isLost: false, storeError: 'the store is down' });
  store.isDown = false;
  await pass(20_000);
  expect([leader.lease.isHeld, standby.hasLed]).toEqual([true, false]);
});

function guarded({ lease, process: { clock } }) {
  const sent = [];
  const bus = { connected: true, publish: (topic) => sent.push(topic) };
  const { publish } = guardedBus(() => bus, lease, clock)({});
  return { sent, bus, publish, store: guardedStore(memoryBlobs(), lease, clock) };
}

it('lets a leader that wakes from a pause neither write nor send, although its next number is free again', async () => {
  const { pair, pass } = site();
  const [leader, standby] = await pair();
  const { sent, publish, store } = guarded(leader);
  let write;
  leader.process.after(1, () => {
    publish('on waking');
    write = store.put('holders', Buffer.of()).catch((error) => error.message);
  });
  leader.process.pause(30_000);
  await pass(32_000);
  expect([sent, await write]).toEqual([[], "this server's lease has lapsed"]);
  expect([leader.lease.isLost, standby.lease.isHeld]).toEqual([true, true]);
});

it('lets a leader without the store send until it has been off the broker', async () => {
  const { pair, pass, store } = site();
  const [leader] = await pair();
  const { sent, bus, publish } = guarded(leader);
  store.isDown = true;
  await pass(30_000);
  publish('in the outage');
  bus.connected = false;
  await pass(2_000);
  bus.connected = true;
  publish('after a break');
  store.isDown = false;
  await pass(1_000);
  publish('after a renewal');
  expect(sent).toEqual(['in the outage', 'after a renewal']);
});

it('tells a leader that is cut off from the store of its successor, through the broker', async () => {
  const { pair, pass, endpoint } = site();
  const [leader, standby] = await pair();
  const at = (incarnation) => {
    const own = endpoint('run/t');
    own.self.incarnation = incarnation;
    return own;
  };
  void isSoleOwner(at('aaaaaaaa'), leader.lease);
  leader.isCutOff = true;
  await pass(10_000);
  const stranger = isSoleOwner(at('cccccccc'), { group: 'another store', term: 999 });
  await pass(2_000);
  expect([await stranger, leader.lease.isLost]).toEqual([false, false]);
  const successor = isSoleOwner(at('bbbbbbbb'), standby.lease);
  await pass(2_000);
  expect([await successor, leader.lease.isLost]).toEqual([true, true]);
});

it('never has two holders, and always finds one, whatever fails', async () => {
  for (let seed = 1; seed <= 12; seed++) {
    const { start, pass, store, holders, servers, dice } = site(seed);
    const live = () => servers.filter(({ process, lease }) => process.alive && !lease.isLost);
    const refill = () => {
      while (live().length < 3) start(`server ${servers.length}`);
    };
    for (let round = 0; round < 15; round++) {
      refill();
      const victim = holders()[0] ?? dice.pick(live());
      dice.pick([
        () => victim.process.kill(),
        () => victim.process.pause(dice.integer(1_000, 15_000)),
        () => (victim.isCutOff = !victim.isCutOff),
        () => victim.hasLed && void victim.lease.release().then(() => victim.process.kill()),
        () => (store.isDown = !store.isDown),
        () => Object.assign(store, { losesAnswers: dice.pick([0, 0.3]), maxDelayMs: dice.pick([20, 1_500]) }),
      ])();
      await pass(dice.integer(100, 9_000));
    }
    Object.assign(store, { isDown: false, losesAnswers: 0, maxDelayMs: 20 });
    for (const server of servers) server.isCutOff = false;
    refill();
    await pass(30_000);
    expect(holders(), `seed ${seed}`).toHaveLength(1);
  }
});
