// Two real coordinators that share a remote node, on virtual time.
import { expect, it } from 'vitest';
import { RandomPlacer } from '../../simulation/trial/placer.js';
import { World } from '../../simulation/world/world.js';
import { Member } from '../../src/coordinator/membership/member.js';
import { nodeModelOf } from '../../src/coordinator/placement/node-model.js';
import { defineSink, defineSource, topology } from '../../src/index.js';

const SPEC = { id: 'gateway', tags: [], remote: true, settings: {} };

it("tells each job of the other's tasks, and forgets a job that is withdrawn", async () => {
  const source = defineSource('in', { open() {} });
  const sink = defineSink('out', { open: () => ({ write: async () => {} }) });
  const load = (name) => topology(name, (t) => t.source('in', source).sink('out', sink));
  const world = new World({ seed: 1, load });
  const [server, gateway] = [world.addMachine(), world.addMachine()];
  const node = world.startNode(world.spawn('gateway', gateway), gateway, SPEC);
  const [first, second] = ['first', 'second'].map((code) => {
    const coordinator = world.startCoordinator(world.spawn(code, server), server, {
      code,
      cluster: { nodes: [SPEC], open: true },
      createPlacer: (host) => new RandomPlacer(host, world.dice.fork()),
    });
    void coordinator.open();
    return coordinator;
  });
  await world.scheduler.run(20_000);
  const member = first.membership.members.get('gateway');
  expect(member.otherJobs.tasks).toBe(2);

  void second.stop(1_000, { withdraw: true });
  await world.scheduler.run(20_000);
  expect([member.otherJobs, first.status().ready]).toEqual([undefined, true]);
  void first.stop(1_000, { withdraw: true });
  await world.scheduler.run(20_000);
  expect(node.hasWork()).toBe(false);
});

it("counts the other jobs' use against a node's capacity", () => {
  const member = Object.assign(new Member(SPEC, true), {
    device: { machine: { cores: 2, memoryBytes: 1_000 * 2 ** 20 } },
    report: { cpu: { own: 40 }, rssBytes: 400 * 2 ** 20 },
    work: { activity: new Map([['own#0', { syncMs: 1, inputRate: 200 }]]) },
  });
  expect(nodeModelOf(member, false).capacity).toEqual({ mainThread: 0.85, cpu: 1.7, ram: 850 });
  member.otherJobs = { tasks: 3, mainThread: 0.6 };
  expect(member.mainThreadShare).toBeCloseTo(0.8);
  expect(nodeModelOf(member, false).capacity).toEqual({
    mainThread: expect.closeTo(0.25),
    cpu: expect.closeTo(1.1),
    ram: 550,
  });
});
