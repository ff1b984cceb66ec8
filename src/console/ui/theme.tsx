import type { VNode } from 'preact';
import { IconButton } from './controls.tsx';

const SAVED = 'edgebridge-theme';
const systemIsDark = matchMedia('(prefers-color-scheme: dark)');

function show(dark: boolean): void {
  document.documentElement.dataset.theme = dark ? 'dark' : 'light';
}

export function applySavedTheme(): void {
  const apply = (): void => show((localStorage.getItem(SAVED) ?? String(systemIsDark.matches)) === 'true');
  systemIsDark.addEventListener('change', apply);
  apply();
}

/** Switching back to what the system uses follows the system again. */
function toggle(): void {
  const dark = document.documentElement.dataset.theme !== 'dark';
  if (dark === systemIsDark.matches) localStorage.removeItem(SAVED);
  else localStorage.setItem(SAVED, String(dark));
  show(dark);
}

export function ThemeButton(): VNode {
  return <IconButton icon="theme" label="Switch between light and dark" onClick={toggle} />;
}
