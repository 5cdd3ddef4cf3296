import { describe, expect, it } from 'vitest';
import { Fragmenter, Reassembler } from '../../src/transport/mqtt/fragments.js';
import { PacketSizeSearch } from '../../src/transport/mqtt/packet-size.js';

describe('fragments', () => {
  const [ones, twos, marks] = [1, 2, 0xff].map((byte) => Buffer.alloc(1_000, byte));
  const joined = (fragments) => {
    const reassembler = new Reassembler();
    return fragments.flatMap((fragment) => reassembler.add(Buffer.from(fragment)) ?? []);
  };

  it('fit the size, and join again when senders interleave', () => {
    const [first, second] = [new Fragmenter().split(ones, 100), new Fragmenter().split(twos, 100)];
    expect(Math.max(...first.map(({ length }) => length))).toBe(100);
    expect(joined(first.flatMap((fragment, i) => [fragment, second[i]]))).toEqual([ones, twos]);
  });

  it('give no part of a message that lost one, and never join two messages', () => {
    const sender = new Fragmenter();
    const [first, second, third] = [ones, twos, ones].map((message) => sender.split(message, 100));
    for (let lost = 0; lost < first.length; lost++) {
      expect(joined([...first.toSpliced(lost, 1), ...second])).toEqual([twos]);
      expect(joined([...first.slice(0, lost), ...second.slice(lost || 1), ...third])).toEqual([ones]);
    }
  });

  it('carry a small message that looks like a fragment', () => {
    expect(joined(new Fragmenter().split(marks, Infinity))).toEqual([marks]);
  });
});

describe('the search for a packet size', () => {
  /** Gives the probes that were lost, when it asks each second. */
  function search(passes, named, seconds) {
    let now = 0;
    const sizes = new PacketSizeSearch({ monotonic: () => now });
    sizes.restart(named);
    const lost = [];
    for (; now < seconds * 1_000; now += 1_000) {
      const bytes = sizes.nextProbe();
      if (bytes && passes(bytes, now)) sizes.onEcho(bytes);
      else if (bytes) lost.push(bytes);
    }
    return { bytes: sizes.bytes, lost };
  }

  it('never probes past a limit that the broker names', () => {
    expect(search((bytes) => bytes < 10_000, 10_000, 3_600)).toEqual({ bytes: 8_192, lost: [] });
  });

  it('seldom probes past one that it does not name', () => {
    expect(search((bytes) => bytes < 10_000, undefined, 3_600)).toEqual({
      bytes: 8_192,
      lost: Array(4).fill(16_384),
    });
  });

  it('does not take an outage for a limit for long', () => {
    expect(search((_, now) => now > 5_000, undefined, 30).bytes).toBe(65_536);
  });
});
