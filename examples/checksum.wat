;; Sum `count` words of memory, and report each that is zero.
(module
  (import "host" "report" (func $report (param i32)))
  (memory 1)
  (func $checksum (export "checksum") (param $at i32) (param $count i32) (result i64)
    (local $sum i64) (local $word i64)
    (loop $next
      (local.set $word (i64.load (local.get $at)))
      (if (i64.eqz (local.get $word))
        (then (call $report (local.get $at))))
      (local.set $sum (i64.add (i64.rotl (local.get $sum) (i64.const 5)) (local.get $word)))
      (local.set $at (i32.add (local.get $at) (i32.const 8)))
      (br_if $next (local.tee $count (i32.sub (local.get $count) (i32.const 1)))))
    (local.get $sum)))
