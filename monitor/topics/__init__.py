"""Topic models as pure functions of arrays.

Section and equation numbers refer to the paper: Wang, Sabzmeydani and Mori, "Semi-Latent Dirichlet Allocation: A
Hierarchical Model for Human Action Recognition". Its symbols are:

    w      a word: one observation of one person in one frame
    z      the topic of a word
    theta  the topic proportions of a document
    alpha  the parameter of the Dirichlet prior on theta
    beta   p(w | z), with one row for each topic
    gamma  the parameter of the variational Dirichlet posterior on theta
    phi    the variational posterior on z

Where to find each part:

    section 3.2  lda        unsupervised LDA
    section 3.3  slda       beta from observed topics
                 dirichlet  alpha from observed topics
    section 3.4  inference  phi (equation 2) and gamma (equation 3)
    section 3.5  inference  the lower bound on the log-likelihood

`fisher`, `classifiers`, `plsm` and `plsm_fitting` implement related models.
"""
