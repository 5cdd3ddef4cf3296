import { Rejection } from 'freshet';
import type { NamedBytes } from '../reading.js';

export const MIB = 2 ** 20;

export function checkSize({ bytes }: NamedBytes, maxBytes: number): void {
  if (!(bytes instanceof Uint8Array))
    throw new Rejection('expected { name, bytes }, with a Uint8Array of bytes');
  if (bytes.length > maxBytes) throw new Rejection(`${bytes.length} bytes is over the limit of ${maxBytes}`);
}
