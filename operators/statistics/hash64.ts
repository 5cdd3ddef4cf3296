export interface Hash64 {
  high: number;
  low: number;
}

function avalanche(bits: number): number {
  bits = Math.imul(bits ^ (bits >>> 16), 0x85ebca6b);
  bits = Math.imul(bits ^ (bits >>> 13), 0xc2b2ae35);
  return (bits ^ (bits >>> 16)) >>> 0;
}

/** Two unsigned 32-bit halves. Not cryptographic. Checkpointed counts hold these: never change it. */
export function hash64(text: string): Hash64 {
  let high = 0x243f6a88;
  let low = 0x13198a2e;
  for (let i = 0; i < text.length; i++) {
    const unit = text.charCodeAt(i);
    high = Math.imul(high ^ unit, 0x9e3779b1);
    high ^= high >>> 15;
    low = Math.imul(low ^ unit, 0x27d4eb2f);
    low ^= low >>> 13;
  }
  return { high: avalanche(high), low: avalanche(low) };
}
