import { Rejection } from 'freshet';
import { quote } from 'freshet/formats';

const TOPIC = /(?:^|\/)spBv1\.0\/([^/]+)\/([ND])(BIRTH|DATA|DEATH|CMD)\/([^/]+)(?:\/([^/]+))?$/;
/** Before version 3.0, a host's state was outside the namespace. */
const HOST_STATE = /^(?:.*spBv1\.0\/)?STATE\/[^/]+$/;

export interface SparkplugTopic {
  kind: 'BIRTH' | 'DATA' | 'DEATH' | 'CMD';
  group: string;
  edgeNode: string;
  device?: string;
  /** `GROUP/NODE`. */
  nodeId: string;
  /** `GROUP/NODE`, or `GROUP/NODE/DEVICE`. */
  sensor: string;
}

function match(topic: string): SparkplugTopic | undefined {
  const [, group, level, kind, edgeNode, device] = TOPIC.exec(topic) ?? [];
  if (!group || !edgeNode || (level === 'D') !== (device !== undefined)) return undefined;
  const nodeId = `${group}/${edgeNode}`;
  const sensor = device === undefined ? nodeId : `${nodeId}/${device}`;
  return { kind: kind as SparkplugTopic['kind'], group, edgeNode, device, nodeId, sensor };
}

/** Returns `undefined` for the state of a host application. Throws `Rejection` for a topic that is not Sparkplug's. */
export function readTopic(topic: string): SparkplugTopic | undefined {
  const found = match(topic);
  if (found || HOST_STATE.test(topic)) return found;
  throw new Rejection(
    `the topic ${quote(topic)} is not spBv1.0/GROUP/TYPE/NODE, with /DEVICE for a device's type`,
  );
}

/** The key that keeps the messages of one edge node and its devices together. */
export function edgeNodeOf({ topic }: { topic: string }): string {
  return match(topic)?.nodeId ?? topic;
}
