// Sparkplug B messages from an independent implementation, Eclipse Tahu.
import tahu from 'sparkplug-payload';

export const { encodePayload, decodePayload } = tahu.get('spBv1.0')!;

type Metrics = NonNullable<Parameters<typeof encodePayload>[0]['metrics']>;

/** An edge node that numbers and dates its messages. */
export function edgeNode(name = 'line', clock = () => Date.now()) {
  let seq = 0;
  const topicOf = (type: string, device?: string) =>
    `spBv1.0/plant/${type}/${name}${device ? `/${device}` : ''}`;
  const message = (type: string, metrics: Metrics, device?: string) => ({
    topic: topicOf(type, device),
    payload: Buffer.from(encodePayload({ timestamp: clock(), seq: seq++ % 256, metrics })),
  });
  const bdSeqMetric = (value: number) => ({ name: 'bdSeq', type: 'Int64' as const, value });
  return {
    birth(metrics: Metrics, bdSeq = 0) {
      seq = 0;
      const rebirth = { name: 'Node Control/Rebirth', type: 'Boolean' as const, value: false };
      return message('NBIRTH', [bdSeqMetric(bdSeq), rebirth, ...metrics]);
    },
    data: (metrics: Metrics, device?: string) => message(device ? 'DDATA' : 'NDATA', metrics, device),
    deviceBirth: (device: string, metrics: Metrics) => message('DBIRTH', metrics, device),
    deviceDeath: (device: string) => message('DDEATH', [], device),
    death: (bdSeq = 0) => ({
      topic: topicOf('NDEATH'),
      payload: Buffer.from(encodePayload({ metrics: [bdSeqMetric(bdSeq)] })),
    }),
    skip: (count: number) => void (seq += count),
  };
}
