// The dashboard in a real Chromium.
import { join } from 'node:path';
import { type Browser, type BrowserContextOptions, chromium, type Page } from 'playwright-core';
import { afterAll, beforeAll, expect } from 'vitest';
import { programPath, until } from './basics.js';
import { onCleanup } from './cleanup.js';

const WIDE = { width: 1440, height: 900 };
const PHONE = { width: 360, height: 740 };

export interface PageOptions extends BrowserContextOptions {
  /** Answers the browser's own prompt for a login, each time that it would appear. */
  onPrompt?: () => { username: string; password: string };
}

export interface OpenPage {
  page: Page;
  /** Waits until an element that matches `selector` is visible, and holds the text. */
  shows(this: void, selector: string, text?: string | RegExp): Promise<void>;
  /** Follows the tab with this title. */
  view(this: void, title: string): Promise<void>;
  /**
   * Checks that the view does not scroll sideways on a phone. If `SCREENSHOTS` names a folder, saves
   * `NAME-light.png`, `NAME-dark.png` and `NAME-phone.png` there.
   */
  checkLayout(this: void, name: string): Promise<void>;
}

/**
 * Starts one Chromium for the enclosing `describe`, and returns a function that opens a page for one test.
 * That test fails if the page throws, logs an error, breaks its security policy or asks another site.
 */
export function useChromium(): (url: string, options?: PageOptions) => Promise<OpenPage> {
  let browser: Browser;
  beforeAll(async () => {
    browser = await chromium.launch({ executablePath: programPath('chromium') });
  });
  afterAll(() => browser?.close());

  return async (url, { onPrompt, ...options } = {}) => {
    const page = await browser.newPage({ viewport: WIDE, ...options });
    const faults = faultsOf(page, new URL(url).origin);
    onCleanup(async () => {
      await page.close();
      expect(faults).toEqual([]);
    });
    page.setDefaultTimeout(90_000);
    if (onPrompt) await answerPrompts(page, onPrompt);
    await page.goto(url);
    return {
      page,
      shows: (selector, hasText) => page.locator(selector, { hasText }).first().waitFor(),
      view: (name) => page.locator('#tabs').getByRole('link', { name }).click(),
      checkLayout: (name) => checkLayout(page, name),
    };
  };
}

async function answerPrompts(page: Page, onPrompt: NonNullable<PageOptions['onPrompt']>): Promise<void> {
  const session = await page.context().newCDPSession(page);
  // A request may be gone by the time that it is answered.
  const ignore = (): void => {};
  session.on('Fetch.requestPaused', ({ requestId }) => {
    session.send('Fetch.continueRequest', { requestId }).catch(ignore);
  });
  session.on('Fetch.authRequired', ({ requestId }) => {
    const authChallengeResponse = { response: 'ProvideCredentials' as const, ...onPrompt() };
    session.send('Fetch.continueWithAuth', { requestId, authChallengeResponse }).catch(ignore);
  });
  await session.send('Fetch.enable', { handleAuthRequests: true });
}

function faultsOf(page: Page, origin: string): string[] {
  const faults: string[] = [];
  page.on('pageerror', (error) => faults.push(error.stack ?? error.message));
  page.on('console', (line) => {
    // Chromium logs each failed request, and tests stop servers on purpose.
    if (line.type() === 'error' && !line.text().startsWith('Failed to load resource'))
      faults.push(line.text());
  });
  page.on('request', (request) => {
    if (new URL(request.url()).origin !== origin) faults.push(`a request to ${request.url()}`);
  });
  return faults;
}

async function checkLayout(page: Page, name: string): Promise<void> {
  const folder = process.env.SCREENSHOTS;
  const viewport = page.viewportSize()!;
  async function save(variant: string, colorScheme: 'light' | 'dark'): Promise<void> {
    if (!folder) return;
    await page.emulateMedia({ colorScheme });
    await page.screenshot({ path: join(folder, `${name}-${variant}.png`), fullPage: true });
  }
  await save('dark', 'dark');
  await save('light', 'light');
  await page.setViewportSize(PHONE);
  // Not `waitForFunction`, whose polling the page's security policy refuses.
  await until(async () => (await page.evaluate('document.documentElement.scrollWidth')) === PHONE.width);
  await save('phone', 'light');
  await page.setViewportSize(viewport);
}
