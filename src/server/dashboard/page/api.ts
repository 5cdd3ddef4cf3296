// Requests to the server. A path is relative to the page, so it also works below `/topologies/NAME/`.
import { redraw } from './panel.js';

const ANSWER_WITHIN_MS = 8_000;

type Query = Record<string, string | number | undefined>;

/** `code` is the HTTP status, or 0 if there was no answer. */
export class RequestError extends Error {
  constructor(
    readonly code: number,
    message: string,
  ) {
    super(message);
  }
}

export function urlOf(path: string, query: Query = {}): string {
  // Not left relative, since `fetch` refuses an address with a login in it, which the page's own may have.
  const url = new URL(path, location.origin + location.pathname);
  for (const [name, value] of Object.entries(query)) {
    if (value !== undefined) url.searchParams.set(name, String(value));
  }
  return url.href;
}

/** Resolves to the answer's JSON, or rejects with a `RequestError`. */
export async function request<T>(url: string, init: RequestInit = {}): Promise<T> {
  try {
    const headers = new Headers(init.headers);
    // With this, the server refuses an outdated login without making the browser prompt.
    headers.set('x-requested-with', 'fetch');
    const response = await fetch(urlOf(url), {
      signal: AbortSignal.timeout(ANSWER_WITHIN_MS),
      ...init,
      headers,
    });
    if (!response.ok) throw new RequestError(response.status, (await response.text()).trim());
    return (await response.json()) as T;
  } catch (error) {
    throw error instanceof RequestError ? error : new RequestError(0, 'the server does not answer');
  }
}

/** Neither field is set until the first answer. A failure keeps the last value. */
export interface Answer<T> {
  value?: T;
  error?: RequestError;
}

/**
 * Data for a panel, which calls `get` in its `show`. That returns the latest answer at once. If the address is
 * new or the answer is older than `everyMs`, it also asks the server, and the reply causes a redraw.
 */
export class Polled<T> {
  private url = '';
  private answer: Answer<T> = {};
  private dueAt = 0;
  private isAsking = false;

  constructor(private readonly everyMs: number) {}

  get(path: string, query?: Query): Answer<T> {
    const url = urlOf(path, query);
    if (url !== this.url) [this.url, this.answer, this.dueAt] = [url, {}, 0];
    if (!this.isAsking && performance.now() >= this.dueAt) void this.ask(url);
    return this.answer;
  }

  /** Asks again now, as after a command. */
  refresh(): void {
    this.dueAt = 0;
    redraw();
  }

  private async ask(url: string): Promise<void> {
    this.isAsking = true;
    const answer = await request<T>(url).then(
      (value) => ({ value }),
      (error: RequestError) => ({ value: this.answer.value, error }),
    );
    this.isAsking = false;
    if (url === this.url) [this.answer, this.dueAt] = [answer, performance.now() + this.everyMs];
    redraw();
  }
}
