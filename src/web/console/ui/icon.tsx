import type { VNode } from 'preact';

/** Strokes on a 24 by 24 grid. */
const PATHS = {
  live: 'M3 12h4l2.5-7 5 14 2.5-7h4',
  boards: 'M4 4h7v9H4zM15 4h5v5h-5zM15 13h5v7h-5zM4 17h7v3H4z',
  history: 'M4 12a8 8 0 1 0 2.5-5.8M4 4v4h4M12 8v4l3 2',
  alerts: 'M5 17l2-3v-4a5 5 0 0 1 10 0v4l2 3zM10 20.5h4',
  flow: 'M3 10h5v4H3zM16 4h5v4h-5zM16 16h5v4h-5zM8 12c5 0 3-6 8-6M8 12c5 0 3 6 8 6',
  devices: 'M7 7h10v10H7zM10 3v4M14 3v4M10 17v4M14 17v4M3 10h4M3 14h4M17 10h4M17 14h4',
  fleet: 'M9 3h6v5H9zM3 16h6v5H3zM15 16h6v5h-6zM12 8v4M6 16v-4h12v4',
  letters: 'M3 6h18v13H3zM3 7l9 7 9-7',
  queues: 'M4 6h16M4 12h16M4 18h10',
  config: 'M4 7h9M17 7h3M4 17h3M11 17h9M13 4.5h4v5h-4zM7 14.5h4v5H7z',
  system: 'M4 4h16v7H4zM4 13h16v7H4zM8 7.5h.01M8 16.5h.01',
  search: 'M17 10.5a6.5 6.5 0 1 1-13 0 6.5 6.5 0 0 1 13 0zM15.5 15.5L20 20',
  right: 'M9 6l6 6-6 6',
  left: 'M15 6l-6 6 6 6',
  pin: 'M9 4h6l-.5 6 3.5 4H6l3.5-4zM12 14v7',
  copy: 'M9 9h11v11H9zM5 15H4V4h11v1',
  check: 'M5 13l4.5 4.5L19 7',
  close: 'M6 6l12 12M18 6L6 18',
  plus: 'M12 5v14M5 12h14',
  minus: 'M5 12h14',
  code: 'M8 7l-5 5 5 5M16 7l5 5-5 5',
  download: 'M12 4v11M7 11l5 5 5-5M5 20h14',
  expand: 'M4 9V4h5M20 9V4h-5M4 15v5h5M20 15v5h-5',
  edit: 'M4 20l1-4L16 5l3 3L8 19z',
  theme: 'M20 14A8 8 0 1 1 10 4a6.5 6.5 0 0 0 10 10z',
  exit: 'M10 4H5v16h5M10 12h10M16 8l4 4-4 4',
  warning: 'M12 4l9 16H3zM12 10v4M12 17h.01',
};

export type IconName = keyof typeof PATHS;

export function Icon({ name }: { name: IconName }): VNode {
  return (
    <svg class="icon" viewBox="0 0 24 24" aria-hidden="true">
      <path d={PATHS[name]} />
    </svg>
  );
}
