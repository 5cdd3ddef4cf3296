import { describe, expect, it } from 'vitest';
import { Isolation } from '../../src/server/nodes/isolation.js';

/** Jobs on one shared node, whose coordinators only count the crashes that they are told of. */
function server(names) {
  const main = { isShared: true };
  const jobs = names.map((name) => {
    const member = { id: 'edge', hello: {} };
    const job = { name, group: main, crashes: 0, members: [member], memberOn: () => member };
    const membership = { onExit: (_, __, { isCrash }) => (job.crashes += isCrash) };
    const attachment = { version: { bundle: { code: 'first' } }, coordinator: { membership }, log() {} };
    return Object.assign(job, { attachment, moveTo: (group) => (job.group = group) });
  });
  const clock = { now: 0, monotonic: () => clock.now };
  const isolation = new Isolation({ createGroup: (kind) => ({ ...kind }), clock, log() {} });
  const named = (name) => jobs.find((job) => job.name === name);
  /** Ends the process that `near` runs in. */
  const end = (near, exit) => {
    const mates = jobs.filter(({ group }) => group === named(near).group);
    isolation.onExit('edge', mates, { reason: 'it ended', cause: 'crash', hasStarted: true, ...exit });
  };
  const namesOf = (holds) => jobs.filter(holds).map(({ name }) => name);
  return {
    ...{ isolation, main, clock, named, end },
    isolated: () => namesOf(({ group }) => !group.isShared),
    suspected: () => namesOf(({ crashes }) => crashes > 0),
  };
}

describe('isolation', () => {
  it('moves the job that was running, and suspects no other of a poison record', () => {
    const { end, isolated, suspected, named } = server(['a', 'b', 'c']);
    end('a', { job: 'b' });
    expect([isolated(), suspected()]).toEqual([['b'], ['b']]);
    expect(named('b').members[0].disruption).toContain('"b" brought down the shared node edge');
    end('b', {});
    expect(named('b').crashes).toBe(2);
  });

  it('suspects no record of a leak', () => {
    const { end, isolated, suspected } = server(['a', 'b']);
    end('a', { job: 'b', cause: 'memory' });
    end('b', { cause: 'memory' });
    expect([isolated(), suspected()]).toEqual([['b'], []]);
  });

  it.each([0, 7, 24, 25, 49])('finds job %i of 50 by halving, if crashes name no job', (index) => {
    const names = Array.from({ length: 50 }, (_, i) => `job${i}`);
    const { end, isolated, suspected } = server(names);
    for (let crashes = 0; crashes < 7 && isolated().length === 0; crashes++) end(names[index], {});
    expect([isolated(), suspected()]).toEqual([[names[index]], [names[index]]]);
  });

  it('blames a kill from outside only if it finds one job running twice in a short time', () => {
    const { end, isolated, clock, named, main } = server(['a', 'b']);
    for (const job of [undefined, undefined, 'a', 'b']) end('a', { job, cause: 'outside' });
    clock.now += 3_600_000;
    end('a', { job: 'b', cause: 'outside' });
    expect([named('a').group, named('b').group].every((group) => group === main)).toBe(true);
    end('a', { job: 'b', cause: 'outside' });
    expect(isolated()).toEqual(['b']);
  });

  it('blames nobody for a job that has left', () => {
    const { end, isolated, suspected } = server(['a']);
    end('a', { job: 'removed' });
    expect([isolated(), suspected()]).toEqual([[], []]);
  });

  it('holds for the code that did it, also after a rollback', () => {
    const { end, isolation, named } = server(['a', 'b']);
    end('a', { job: 'b' });
    const isKeptApart = (code) => {
      named('b').attachment.version.bundle.code = code;
      return isolation.enforce(named('b'));
    };
    expect(['second', 'first'].map(isKeptApart)).toEqual([false, true]);
  });
});
