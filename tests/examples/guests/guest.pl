# Threads, a signal that ends an eval, a sleep, and a forked child.
use strict;
use threads;
use Time::HiRes 'ualarm';

sub count_digits {
    my %names = map { $_ => "$_" } 1 .. shift;
    return length join '', values %names;
}

print $_->join, "\n" for map { scalar threads->create(\&count_digits, $_ * 5000) } 1 .. 3;
$SIG{ALRM} = sub { die "alarm\n" };
eval { ualarm 50000; 1 while 1 };
print $@, select(undef, undef, undef, 0.05) . "\n";
exit 5 unless fork;
wait;
print $? >> 8, "\n";
exit 3;
