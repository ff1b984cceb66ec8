export interface RedriveResult {
  redriven: number;
  failed: number;
  errors: { id: string; error: string }[];
}
