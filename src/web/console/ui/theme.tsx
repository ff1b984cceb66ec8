import type { VNode } from 'preact';
import { IconButton } from './controls.tsx';

const SAVED = 'edgebridge-theme';
const systemIsDark = matchMedia('(prefers-color-scheme: dark)');

/** Kiosk browsers often have no storage, and others refuse it while they block cookies. */
function storage(): Storage | undefined {
  try {
    return localStorage;
  } catch {
    return undefined;
  }
}

function show(dark: boolean): void {
  document.documentElement.dataset.theme = dark ? 'dark' : 'light';
}

export function applySavedTheme(): void {
  const apply = (): void => show((storage()?.getItem(SAVED) ?? String(systemIsDark.matches)) === 'true');
  systemIsDark.addEventListener('change', apply);
  addEventListener('storage', apply);
  apply();
}

/** Switching back to what the system uses follows the system again. */
function toggle(): void {
  const dark = document.documentElement.dataset.theme !== 'dark';
  if (dark === systemIsDark.matches) storage()?.removeItem(SAVED);
  else storage()?.setItem(SAVED, String(dark));
  show(dark);
}

export function ThemeButton(): VNode {
  return <IconButton repeats icon="theme" label="Switch between light and dark" onClick={toggle} />;
}
