import { setTimeout as delay } from 'node:timers/promises';
import { defineSource, type Source, type SourceContext } from 'freshet';
import type { Message } from 'freshet/operators';

const TIMEOUT_MS = 10_000;
const MAX_BYTES = 2 ** 20;

// #region source
/** Fetches `url` again and again, and emits each answer as a message on `topic`, ready for a parser. */
export function pollHttp(topic: string, url: string, everyMs: number): Source<Message> {
  async function poll(context: SourceContext<Message>): Promise<void> {
    const { signal } = context;
    while (!signal.aborted) {
      await context.room();
      const timeout = AbortSignal.timeout(TIMEOUT_MS);
      try {
        const payload = await download(url, AbortSignal.any([signal, timeout]));
        context.setConnected(true);
        await context.accept({ topic, payload });
      } catch (error) {
        if (signal.aborted) return;
        context.setConnected(false);
        const reason = timeout.aborted ? 'no answer in time' : String((error as Error).cause ?? error);
        // A URL may hold a password, and warnings are logged.
        context.warn(`cannot poll ${topic}: ${reason.replaceAll(url, 'its URL')}`);
      }
      await delay(everyMs, undefined, { signal }).catch(() => {});
    }
  }

  return defineSource<Message>('pollHttp', {
    open(context) {
      // A simulated run must leave the real device alone.
      if (context.simulated) context.setConnected(true);
      else void poll(context);
    },
    fromMessage: (message) => (message.topic === topic ? message : undefined),
  });
}
// #endregion

async function download(url: string, signal: AbortSignal): Promise<Uint8Array> {
  const response = await fetch(url, { signal });
  if (!response.ok) {
    await response.body?.cancel();
    throw new Error(`the server answered ${response.status}`);
  }
  const chunks: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of response.body ?? []) {
    size += chunk.length;
    if (size > MAX_BYTES) throw new Error(`the answer is over ${MAX_BYTES} bytes`);
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}
