"""Big-integer kernels on Libre-SOC's SVP64: a builder, generators, assembly output and a simulator."""
